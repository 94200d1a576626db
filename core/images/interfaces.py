"""The base classes of the parts that only the images task uses."""

from typing import NamedTuple

from torch import Tensor, nn

UNLABELLED = -1


class DomainSample(NamedTuple):
    """Both domains under one classifier. It has no held-out label."""

    source: Tensor
    """(M, d): the features of all labelled images, including the target images that have a training label."""
    source_labels: Tensor
    """(M,): class indices. Every class occurs."""
    target: Tensor
    """(N, d): features."""
    train_labels: Tensor
    """(N,): the class index of each target image that has a training label, and `UNLABELLED` elsewhere."""
    probabilities: Tensor
    """(N, classes): the network's, for `target`."""


class Descriptor(nn.Module):
    """The base class of `features` parts for images, which compute a fixed feature vector for each image.

    A subclass sets `width` and implements `forward`. It is not trained, and its output is cached. The vector is
    concatenated with the backbone's pooled features before the neck.
    """

    width: int
    """The size of the feature vector."""

    def forward(self, images: Tensor) -> Tensor:
        """Returns finite feature vectors (B, width) for the RGB `images` (B, 3, H, W), whose values are in [0, 1]."""
        raise NotImplementedError


class ImageRefiner(nn.Module):
    """The base class of `refiner` parts for images, which improve the class probabilities of the entire target.

    A subclass implements `forward`. It is not trained. It runs after training, and the network is then trained
    further on the refined labels, so inference does not need the refiner.
    """

    def forward(
        self, probabilities: Tensor, target: Tensor, source: Tensor, source_labels: Tensor, uniform: bool
    ) -> Tensor:
        """Returns refined probabilities (N, classes), given the network's `probabilities` (N, classes) on the target.

        `target` (N, d) and `source` (M, d) are feature vectors, and `source_labels` (M,) is the source's class
        indices. `uniform` is True if the recipe's `class_prior` declares the target's classes equally frequent.
        """
        raise NotImplementedError

    def refine_sample(self, sample: DomainSample, uniform: bool) -> Tensor:
        """Returns what `forward` does. Training calls this method, so override it to read `sample.train_labels`."""
        refined: Tensor = self(sample.probabilities, sample.target, sample.source, sample.source_labels, uniform)
        return refined


class Calibrator(nn.Module):
    """The base class of `calibrator` parts, which estimate the probability that an image's predicted class is correct.

    A subclass implements `fit` and `forward`. Its constructor may declare `features` and `classes`. Its state is
    published with the checkpoint, so it must have a fixed size and must not hold the features of single images.
    """

    def fit(self, sample: DomainSample) -> None:
        """Sets the buffers, once after training. If training had no target, `sample.target` is the source."""
        raise NotImplementedError

    def forward(self, features: Tensor, probabilities: Tensor) -> Tensor:
        """Returns a confidence (B,) in [0, 1] for `features` (B, d) and the network's `probabilities` (B, classes).

        It must depend only on each image's own row, and use only tensor operations, so that it can be exported.
        """
        raise NotImplementedError
