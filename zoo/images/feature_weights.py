"""Weighting the features of a multispectral model by how well they separate the source's classes.

Without weights, the backbone's hundreds of features would outweigh the few statistics of a band that separates the
classes, in the network and in every distance between images.
"""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from zoo.images.encoder import Encoder
from zoo.images.module import ImageClassifier
from zoo.images.multispectral import MultispectralEncoder

MIN_BLOCK_SCORE, ERROR_OFFSET, MAX_FISHER_RATIO = 0.05, 0.1, 10


def weight_features(classifier: ImageClassifier, encoder: Encoder, vectors: Tensor, labels: Tensor) -> None:
    """Divides the fitted `deviation` of `classifier` by the weights. It does nothing to a model of three bands."""
    if isinstance(encoder, MultispectralEncoder):
        classifier.deviation /= compute_feature_weights(
            classifier.standardise_vectors(vectors), labels, encoder.block_widths
        )


def compute_feature_weights(vectors: Tensor, labels: Tensor, block_widths: tuple[int, ...]) -> Tensor:
    """Returns factors (width,) for the standardised `vectors` (N, width), whose mean square is 1.

    Each block of features gets a share of the variance that grows with its accuracy on `labels` (N,). Within the last
    block, the band statistics, each feature gets a share in proportion to its Fisher ratio.
    """
    membership = one_hot(labels.to(vectors.device).unique(return_inverse=True)[1]).to(vectors)
    blocks = [block for block in vectors.split(list(block_widths), 1) if block.shape[1]]
    shares = [block.new_ones(block.shape[1]) for block in blocks[:-1]] + [
        _compute_fisher_ratios(blocks[-1], membership)
    ]
    variances = torch.cat(
        [
            share / share.sum() * _score_block(block * share.sqrt(), membership)
            for block, share in zip(blocks, shares, strict=True)
        ]
    )
    return (variances / variances.mean()).sqrt()


def _compute_fisher_ratios(features: Tensor, membership: Tensor) -> Tensor:
    """Returns (width,): the variance between classes, less what chance gives, over the variance within them."""
    image_count, class_count = membership.shape
    class_means = membership @ (membership.T @ features / membership.sum(0)[:, None])
    within = (features - class_means).square().sum(0) / max(image_count - class_count, 1)
    between = (class_means.square().sum(0) - (class_count - 1) * within) / image_count
    return (between / (within + 1e-6)).clamp(0.01, MAX_FISHER_RATIO)


def _score_block(features: Tensor, membership: Tensor) -> float:
    """Returns how much lower than chance the balanced leave-one-out error of the nearest class mean is, as a ratio."""
    counts = membership.sum(0)
    distances = torch.cdist(features, membership.T @ features / counts[:, None])
    # Leaving an image out of its class moves the mean away from it by a factor of n / (n − 1).
    distances = distances * (1 + membership / (counts - 1).clamp(min=1))
    is_correct = membership.gather(1, distances.argmin(1, keepdim=True))
    error = 1 - float((membership.T @ is_correct / counts[:, None]).mean())
    return max((1 - 1 / len(counts) - error) / (error + ERROR_OFFSET), 0) + MIN_BLOCK_SCORE
