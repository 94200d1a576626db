"""Applying an image classifier."""

from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from zoo.core import distributed
from zoo.core.progress import track_progress
from zoo.core.runtime.device import Runtime
from zoo.images.batches import load_batch
from zoo.images.dataset import ImageDataset
from zoo.images.encoder import EncodedImages, Encoder
from zoo.images.extraction import encode_images
from zoo.images.module import ImageClassifier, InferenceOutput

MAX_ENCODED_IMAGES = 8192
"""New images are encoded and classified in chunks of this size, which bounds memory."""


class ClassifiedImages(NamedTuple):
    probabilities: Tensor
    """(N, classes)."""
    confidence: Tensor
    """(N,)."""
    digests: list[bytes]


@torch.no_grad()
def run_inference(
    classifier: ImageClassifier, data: EncodedImages, indices: Tensor | None = None, batch_size: int | None = None
) -> InferenceOutput:
    """Returns CPU tensors for the images at `indices`, or by default for all."""
    indices = torch.arange(len(data)) if indices is None else indices
    batches = indices.split(batch_size or (16 if classifier.network.backbone else 256))

    def run_batch(batch_indices: Tensor) -> InferenceOutput:
        output = classifier.eval().classify_batch(load_batch(classifier, data, batch_indices))
        return InferenceOutput(*(tensor.cpu() for tensor in output))

    outputs_by_rank = distributed.map_across_ranks(
        batches, lambda rank_batches: [run_batch(batch) for batch in track_progress(rank_batches, "Classifying")]
    )
    return InferenceOutput(*map(torch.cat, zip(*chain(*outputs_by_rank), strict=True)))


def classify_images(
    encoder: Encoder,
    classifier: ImageClassifier,
    images: ImageDataset | EncodedImages,
    runtime: Runtime,
    batch_size: int | None = None,
) -> ClassifiedImages:
    """Encodes `images` unless they are already encoded, and reads each file once."""
    if isinstance(images, EncodedImages):
        chunks = iter([images])
    else:
        indices = range(len(images))
        subsets = (
            images.select(indices[start : start + MAX_ENCODED_IMAGES]) for start in indices[::MAX_ENCODED_IMAGES]
        )
        chunks = (encode_images(encoder, subset, runtime, "Reading images") for subset in subsets)

    def classify_chunk(chunk: EncodedImages) -> ClassifiedImages:
        output = run_inference(classifier, chunk, None, batch_size)
        return ClassifiedImages(output.probabilities, output.confidence, chunk.digests)

    probabilities, confidence, digests = zip(*map(classify_chunk, chunks), strict=True)
    return ClassifiedImages(torch.cat(probabilities), torch.cat(confidence), list(chain(*digests)))
