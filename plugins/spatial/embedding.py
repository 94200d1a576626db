"""Dense features of a scene from a frozen image backbone."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from threading import Lock

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from zoo.core.config import PartConfig
from zoo.core.errors import ZooError
from zoo.core.interfaces import Backbone
from zoo.core.pixels.interfaces import select_valid_pixels
from zoo.core.raster.cube import FloatArray
from zoo.core.raster.tiling import Window
from zoo.core.runtime.onednn import OneDnnLinear
from zoo.core.runtime.seeding import seed_rng
from zoo.plugins.spatial.chips import CHIP_SIZE, CHIP_TOKENS, TOKEN_SIZE, blend_chips, list_chips, select_large_samples
from zoo.plugins.spatial.projection import fit_principal_axes
from zoo.registry.allocation_limit import AllocationLimit
from zoo.registry.factory import build

MAX_FITTED_CHIPS, MAX_SAMPLED_CHIPS = 9, 4
"""The chips of a whole scene are reused for its map, and those of a sample are not."""
MAX_BACKBONE_WIDTH, MAX_BACKBONE_WEIGHTS, MAX_REVISION_LENGTH = 2048, 1_500_000_000, 64

WindowReader = Callable[[Window], FloatArray]

_loaded_backbones: dict[tuple[str, torch.device], tuple[Backbone, str]] = {}
"""Shared by all models in the process, so that copying a model does not copy a backbone."""


class BackboneEmbedding(nn.Module):
    """The leading `width` principal components of a backbone's feature map on a three-band composite of the scene.

    The backbone's weights are not part of the state, which holds their revision. The chips are aligned with the
    scene's origin, so the features do not depend on the tile.
    """

    composite_matrix: Tensor
    """(band_count, 3), with `composite_offset` (3,): spectra → RGB, with percentiles 1 and 99 at 0 and 1."""
    composite_offset: Tensor
    mean: Tensor
    axes: Tensor
    """(MAX_BACKBONE_WIDTH, width), zero-padded. All zero if the scene was too small to estimate them."""
    revision: Tensor
    """The revision of the published weights, as zero-padded ASCII."""

    def __init__(self, band_count: int, backbone: PartConfig, width: int) -> None:
        super().__init__()
        self.backbone_config, self.width = backbone, width
        self.register_buffer("composite_matrix", torch.zeros(band_count, 3))
        self.register_buffer("composite_offset", torch.zeros(3))
        self.register_buffer("mean", torch.zeros(MAX_BACKBONE_WIDTH))
        self.register_buffer("axes", torch.zeros(MAX_BACKBONE_WIDTH, width))
        self.register_buffer("revision", torch.zeros(MAX_REVISION_LENGTH, dtype=torch.uint8))

    @property
    def is_enabled(self) -> bool:
        return bool(self.axes.any())

    def fit(self, samples: Sequence[FloatArray]) -> None:
        """`samples` are patches (h, w, bands). With fewer than 2 · `width` tokens in all, no backbone is loaded."""
        spectra = np.concatenate([select_valid_pixels(sample[::2, ::2]) for sample in samples])
        if 4 * len(spectra) < 2 * self.width * TOKEN_SIZE**2:
            return
        self._fit_composite(spectra)
        backbone, revision = _load_backbone(self.backbone_config, None, self.axes.device)
        self.revision.copy_(torch.tensor(list(revision.encode().ljust(MAX_REVISION_LENGTH, b"\0"))))
        chips = [sample[window] for sample in select_large_samples(samples) for window in list_chips(sample.shape)]
        chips = [chip for chip in chips if not np.isnan(chip).all()]
        tokens = []
        for chip in chips[:: math.ceil(len(chips) / (MAX_FITTED_CHIPS if len(samples) == 1 else MAX_SAMPLED_CHIPS))]:
            is_valid = ~np.isnan(chip[::TOKEN_SIZE, ::TOKEN_SIZE, 0])
            chip_tokens = _embed_chip(backbone, self.create_composite(chip), self.axes.device)
            tokens.append(chip_tokens[: is_valid.shape[0], : is_valid.shape[1]][is_valid])
        mean, axes = fit_principal_axes(np.concatenate(tokens), self.width)
        self.mean[: len(mean)], self.axes[: len(mean)] = torch.from_numpy(mean), torch.from_numpy(axes)

    def create_composite(self, spectra: FloatArray) -> FloatArray:
        """(…, bands) → RGB (…, 3) in [0, 1]."""
        composite = spectra @ self.composite_matrix.numpy(force=True) + self.composite_offset.numpy(force=True)
        return np.asarray(np.clip(composite, 0, 1))

    def bind_scene(self, read_composite: WindowReader, scene_shape: tuple[int, ...]) -> WindowReader:
        """Returns a function from a window to its features (h, w, width). Each chip is embedded once."""
        revision = bytes(self.revision.tolist()).rstrip(b"\0").decode(errors="replace")
        if not re.fullmatch(r"(\w[\w.-]*)?", revision):
            raise ZooError(f"The checkpoint names the invalid backbone revision {revision!r}. Get it again.")
        device = self.axes.device
        backbone, _ = _load_backbone(self.backbone_config, revision or None, device)
        mean, axes = (buffer[: backbone.width].numpy(force=True) for buffer in (self.mean, self.axes))
        chip_windows = list_chips(scene_shape)
        chip_locks = [Lock() for _ in chip_windows]

        @cache
        def project_chip(index: int) -> FloatArray:
            chip = read_composite(chip_windows[index])
            if np.isnan(chip).all():
                return np.zeros((CHIP_TOKENS, CHIP_TOKENS, self.width), np.float32)
            return np.asarray((_embed_chip(backbone, chip, device) - mean) @ axes)

        def read_tokens(index: int) -> FloatArray:
            with chip_locks[index]:
                return project_chip(index)

        return partial(blend_chips, read_tokens, scene_shape)

    def _fit_composite(self, spectra: FloatArray) -> None:
        """Three bands are taken as RGB. Otherwise each colour averages a third of the bands, with the last as red."""
        band_count = spectra.shape[1]
        thirds = np.array_split(np.arange(max(band_count, 3)) % band_count, 3)
        matrix = np.stack([np.isin(np.arange(band_count), third) for third in thirds], axis=1)
        matrix = (matrix if band_count == 3 else matrix[:, ::-1]) / np.maximum(spectra.std(0), 1e-12)[:, None]
        low, high = np.percentile(spectra @ matrix, [1, 99], axis=0)
        spread = np.where(high > low, high - low, 1)
        self.composite_matrix.copy_(torch.from_numpy(matrix / spread))
        self.composite_offset.copy_(torch.from_numpy(-low / spread))


def _embed_chip(backbone: Backbone, composite: FloatArray, device: torch.device) -> FloatArray:
    """RGB (h, w, 3) in [0, 1], at most `CHIP_SIZE` a side → (CHIP_TOKENS, CHIP_TOKENS, backbone.width)."""
    padding = [(0, CHIP_SIZE - length) for length in composite.shape[:2]]
    image = np.pad((255 * np.nan_to_num(composite, nan=0.5)).round().astype(np.uint8), [*padding, (0, 0)], "symmetric")
    return _embed_image(backbone, image.tobytes(), device)


@lru_cache(maxsize=MAX_FITTED_CHIPS)  # On a small scene, `fit` has already embedded every chip.
@torch.inference_mode()
def _embed_image(backbone: Backbone, pixels: bytes, device: torch.device) -> FloatArray:
    size, mean, std, _ = backbone.preprocessing
    image = (np.frombuffer(pixels, np.uint8).reshape(1, CHIP_SIZE, CHIP_SIZE, 3) / 255 - mean) / std
    batch = torch.from_numpy(image).permute(0, 3, 1, 2).to(device, torch.float32)
    with OneDnnLinear():
        feature_map = backbone.forward(interpolate(batch, size, mode="bilinear", antialias=True)).map
    return interpolate(feature_map, CHIP_TOKENS, mode="bilinear")[0].permute(1, 2, 0).float().cpu().numpy()


def _load_backbone(config: PartConfig, revision: str | None, device: torch.device) -> tuple[Backbone, str]:
    """Returns the backbone with its published weights, and their revision, or "" if it has none."""
    key = config.model_dump_json(), device
    if key in _loaded_backbones and revision in (None, _loaded_backbones[key][1]):
        return _loaded_backbones[key]
    # The seed makes a backbone without published weights the same at every load. The config may be untrusted.
    message = f"features.backbone has over {MAX_BACKBONE_WEIGHTS:,} weights. Choose a smaller backbone."
    with seed_rng(0), AllocationLimit(MAX_BACKBONE_WEIGHTS, message):
        backbone: Backbone = build("backbone", config, channels=3)
    if backbone.width > MAX_BACKBONE_WIDTH:
        raise ZooError(f"features.backbone has {backbone.width} channels; the limit is {MAX_BACKBONE_WIDTH}.")
    try:
        fetched_revision = backbone.fetch_weights(revision) or ""
    except ZooError as error:
        reason = error.__cause__ or error
        raise ZooError(
            f"The pretrained features need a backbone that could not be fetched. {reason} Connect to the network "
            "once, or fit without it: --recipe lite for lgdaf, or --set features.backbone=none."
        ) from None
    _loaded_backbones[key] = backbone.eval().requires_grad_(False).to(device), fetched_revision
    return _loaded_backbones[key]
