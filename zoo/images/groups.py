"""Grouping the images of low confidence by similarity, to show the classes that the source may lack."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from zoo.core.raster.cube import IntArray
from zoo.images.encoder import EncodedImages
from zoo.images.inference import run_inference
from zoo.images.module import ImageClassifier

LOW_CONFIDENCE = 0.5
MAX_GROUP_COUNT, MIN_GROUP_SIZE = 8, 3
MAX_CLUSTERED_IMAGES = 2000
"""Linkage needs all pairwise distances, so further images join the cluster with the nearest mean."""
MERGE_SIMILARITY = 0.75
"""Clusters merge while their mean cosine similarity is above this fraction of that within a predicted class."""


def group_uncertain_images(classifier: ImageClassifier, images: EncodedImages, confidence: Tensor) -> list[IntArray]:
    """Returns groups of indices whose `confidence` (N,) is below `LOW_CONFIDENCE`, by decreasing size.

    Within a group, the image nearest to its mean is first.
    """
    if (confidence < LOW_CONFIDENCE).sum() < MIN_GROUP_SIZE:
        return []
    order = images.argsort_by_digest()
    output, is_uncertain = run_inference(classifier, images, order), confidence[order] < LOW_CONFIDENCE
    directions, labels = normalize(output.embeddings.float()), output.probabilities.argmax(1)
    class_similarity = float((directions * _compute_means(directions, labels)[labels]).sum(1).mean())
    uncertain = directions[is_uncertain]
    clusters = _cluster_directions(uncertain, MERGE_SIMILARITY * class_similarity)
    typicality = (uncertain * _compute_means(uncertain, clusters)[clusters]).sum(1)
    ranking = typicality.argsort(descending=True, stable=True)
    indices, clusters = order[is_uncertain][ranking], clusters[ranking]
    groups = sorted((indices[clusters == cluster].numpy() for cluster in clusters.unique()), key=len, reverse=True)
    return [group for group in groups[:MAX_GROUP_COUNT] if len(group) >= MIN_GROUP_SIZE]


def _cluster_directions(directions: Tensor, min_similarity: float) -> Tensor:
    """Returns a cluster index (N,) for each unit vector of `directions` (N, d), by average linkage."""
    from scipy.cluster.hierarchy import fcluster, linkage  # It is slow to import, and prediction does not need it.

    sample = directions[:MAX_CLUSTERED_IMAGES]
    distances = (1 - sample @ sample.T).clamp_min(0).numpy()[np.triu_indices(len(sample), 1)]
    clusters = torch.from_numpy(fcluster(linkage(distances, "average"), 1 - min_similarity, "distance")).long() - 1
    nearest = (directions[len(sample) :] @ _compute_means(sample, clusters).T).argmax(1)
    return torch.cat([clusters, nearest])


def _compute_means(vectors: Tensor, labels: Tensor) -> Tensor:
    """Returns (K, d): the mean of `vectors` (N, d) for each value of `labels` (N,) up to the highest."""
    counts = labels.bincount()
    return vectors.new_zeros(len(counts), vectors.shape[1]).index_add(0, labels, vectors) / counts.clamp_min(1)[:, None]
