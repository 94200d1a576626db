"""Running an encoder over a dataset, with the feature cache."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from zoo.core import distributed
from zoo.core.errors import ZooError
from zoo.core.progress import track_progress
from zoo.core.runtime.device import Runtime
from zoo.core.runtime.int8 import Int8Linear, supports_int8
from zoo.core.runtime.int8_avx2 import Avx2Int8Linear, supports_avx2
from zoo.core.threads import map_in_threads
from zoo.images.cache import FeatureCache
from zoo.images.dataset import ImageDataset, LoadedImage
from zoo.images.encoder import EncodedImages, Encoder
from zoo.images.multispectral import ExtraBandDescriptor
from zoo.images.preprocessing import resize_channels, resize_image

CHUNK_SIZE = 64
CPU_BATCH_PIXELS = 4 * 168**2
"""A larger batch exceeds a CPU's cache, and a smaller one spends its time reading weights."""


def encode_images(encoder: Encoder, images: ImageDataset, runtime: Runtime, description: str) -> EncodedImages:
    """Ranks take whole chunks, so an image is in the same batch, with the same rounding, for any world size."""
    if distributed.get_world_size() == 1:
        return _encode_locally(encoder, images, runtime, description)
    indices = range(len(images))

    def encode_chunks(starts: list[int]) -> tuple[list[bytes], Tensor, Tensor]:
        subset = images.select([index for start in starts for index in indices[start : start + CHUNK_SIZE]])
        encoded = _encode_locally(encoder, subset, runtime, description)
        return encoded.digests, encoded.vectors, encoded.grids

    digests, vectors, grids = zip(*distributed.map_across_ranks(indices[::CHUNK_SIZE], encode_chunks), strict=True)
    return EncodedImages(images, list(chain(*digests)), torch.cat(vectors), torch.cat(grids))


def encode_for_training(encoder: Encoder, images: ImageDataset, runtime: Runtime, description: str) -> EncodedImages:
    """An empty encoder decodes nothing, so this also decodes each image, to detect a damaged one before training."""
    if not encoder.width:
        distributed.map_across_ranks(
            range(len(images)), lambda indices: list(map_in_threads(lambda i: images.load(i).decode().size, indices))
        )
    return encode_images(encoder, images, runtime, description)


def _encode_locally(encoder: Encoder, images: ImageDataset, runtime: Runtime, description: str) -> EncodedImages:
    extractor = CachedExtractor(encoder.eval(), runtime)
    vectors = torch.empty(len(images), encoder.width, dtype=torch.float16)
    grids = torch.empty(len(images), *encoder.grid_shape, dtype=torch.float16)
    digests = []
    for start in track_progress(range(0, len(images), CHUNK_SIZE), description):
        rows = slice(start, start + CHUNK_SIZE)
        chunk = list(map_in_threads(images.load, range(len(images))[rows]))
        digests += [image.digest for image in chunk]
        vectors[rows], grids[rows] = encoder.split_outputs(extractor.extract_features(chunk), vectors[rows, :0])
    return EncodedImages(images, digests, vectors, grids)


class CachedExtractor:
    """Runs the parts of `encoder` on the images that are not in the feature cache."""

    def __init__(self, encoder: Encoder, runtime: Runtime) -> None:
        self._preprocessing, self._runtime, self._cache = encoder.preprocessing, runtime, FeatureCache()
        self._linear_backend = _select_linear_backend(encoder, runtime)
        context = f"{encoder.preprocessing} {runtime.precision}"
        self._parts = {
            _hash_part(part, f"{settings} {context}", self._linear_backend): part
            for settings, part in encoder.parts.items()
        }

    def extract_features(self, images: Sequence[LoadedImage]) -> list[Tensor]:
        """Returns each part's output, (B, ·) of float16."""
        keys = {part_hash: [part_hash + image.cache_key for image in images] for part_hash in self._parts}
        entries = self._cache.get(list(chain(*keys.values())))
        missing = {part_hash: [i for i, key in enumerate(row) if key not in entries] for part_hash, row in keys.items()}
        rgb_parts = [key for key, part in self._parts.items() if not isinstance(part, ExtraBandDescriptor)]
        to_decode = sorted({index for part_hash in rgb_parts for index in missing[part_hash]})
        size, interpolation = self._preprocessing.size, self._preprocessing.interpolation
        squares = map_in_threads(lambda index: resize_image(images[index].decode(), size, interpolation), to_decode)
        decoded = dict(zip(to_decode, squares, strict=True))

        def load_rgb(indices: Sequence[int]) -> Tensor:
            return torch.stack([decoded[index] for index in indices]).to(self._runtime.device) / 255

        def load_channels(indices: Sequence[int]) -> Tensor:
            """Reads one batch at a time, because a chunk of images with hundreds of bands takes gigabytes."""
            readers = [reader for index in indices if (reader := images[index].read_channels)]
            return torch.stack(
                [resize_channels(read().to(self._runtime.device), size, interpolation) for read in readers]
            )

        new_entries: dict[bytes, bytes] = {}
        for part_hash, indices in missing.items():
            if indices:
                load_batch = load_rgb if part_hash in rgb_parts else load_channels
                outputs = self._run_part(self._parts[part_hash], indices, load_batch).numpy()
                new_entries |= {keys[part_hash][i]: row.tobytes() for i, row in zip(indices, outputs, strict=True)}
        self._cache.put(new_entries)
        entries |= new_entries
        buffers = (bytearray().join(entries[key] for key in row) for row in keys.values())
        return [torch.frombuffer(buffer, dtype=torch.float16).view(len(images), -1) for buffer in buffers]

    def _run_part(self, part: nn.Module, indices: list[int], load_batch: Callable[[Sequence[int]], Tensor]) -> Tensor:
        def run_batch(batch_indices: Sequence[int]) -> Tensor:
            batch = load_batch(batch_indices)
            with torch.inference_mode(), self._runtime.autocast(), self._linear_backend:  # All are thread-local.
                output: Tensor = part(batch)
            return output

        is_cpu = self._runtime.device.type == "cpu"
        batch_size = max(1, CPU_BATCH_PIXELS // self._preprocessing.size**2) if is_cpu else len(indices)
        batches = [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]
        outputs = torch.cat(list(map_in_threads(run_batch, batches))).half().cpu()
        if not outputs.isfinite().all():
            raise ZooError("The frozen backbone or descriptor returned features that are not finite. Choose another.")
        return outputs


def _select_linear_backend(encoder: Encoder, runtime: Runtime) -> AbstractContextManager[Any]:
    if encoder.int8 and supports_int8(runtime.device):
        return Int8Linear()
    if encoder.int8 == "avx2" and supports_avx2(runtime.device):
        return Avx2Int8Linear()
    return runtime.select_linear_backend()


def _hash_part(part: nn.Module, settings: str, linear_backend: object) -> bytes:
    """Hashes the settings, the weights and the source code, so that editing a plugin invalidates its entries."""
    digest = hashlib.sha256(settings.encode())
    for tensor in part.state_dict().values():
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
    for module_name in sorted({type(layer).__module__ for layer in (*part.modules(), linear_backend)}):
        if source_file := getattr(sys.modules.get(module_name), "__file__", None):
            digest.update(Path(source_file).read_bytes())
    return digest.digest()[:16]
