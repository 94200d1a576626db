"""Suggesting the images to label next."""

import numpy as np
import torch
from torch.nn.functional import normalize

from zoo.core.errors import ZooError
from zoo.core.legend import Legend
from zoo.core.pixels.candidates import Candidates, Strategy
from zoo.images.encoder import EncodedImages
from zoo.images.holdout import Holdout
from zoo.images.inference import run_inference
from zoo.images.module import ImageClassifier
from zoo.models.image_suggestions import ImageSuggestions
from zoo.models.notes import log_notes
from zoo.models.strategies import MAX_CANDIDATES, apply_strategy


def suggest_images(
    classifier: ImageClassifier, target: EncodedImages, legend: Legend, holdout: Holdout, count: int, strategy: Strategy
) -> ImageSuggestions:
    """Returns up to `count` images that have not trained with a label, as selected by `strategy`. None is a copy."""
    is_trained = holdout.find_trained(target.digests)
    indices_by_digest = {digest: index for index, digest in enumerate(target.digests) if not is_trained[index]}
    if not indices_by_digest:
        raise ZooError("Every image that could be suggested has trained already. Give others with --target.")
    if len(indices_by_digest) < count:
        log_notes([f"Only {len(indices_by_digest):,} images are left to suggest."])
    indices = np.array([indices_by_digest[digest] for digest in sorted(indices_by_digest)[:MAX_CANDIDATES]])
    output = run_inference(classifier, target, torch.from_numpy(indices))
    candidates = Candidates(
        rows=indices,
        cols=np.zeros_like(indices),
        features=normalize(output.embeddings.float()).numpy(),
        classes=output.probabilities.argmax(1).numpy(),
        confidence=output.confidence.numpy(),
    )
    selected = apply_strategy(strategy, candidates, min(count, len(candidates)))
    images = target.images.select(indices[selected].tolist())
    guesses = [legend.names[index] for index in candidates.classes[selected]]
    return ImageSuggestions(
        list(images.names), guesses, candidates.confidence[selected], legend, lambda index: images.load(index).decode()
    )
