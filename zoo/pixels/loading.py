"""Opening a target or source scene for fitting."""

from contextlib import suppress
from typing import Any

from zoo.cards.checkpoint import read_config
from zoo.cards.files import CONFIG_FILE
from zoo.core.io.format_1 import use_format_1_rules
from zoo.core.raster.band_matching import BandMismatchError, match_bands
from zoo.core.raster.bands import BandConfig
from zoo.pixels.data import PixelDomain
from zoo.pixels.inputs import get_scene_location, get_source_location, resolve_scene
from zoo.pixels.model_bands import arrange_bands
from zoo.pixels.previous_run import PreviousRunLabels
from zoo.pixels.reading import open_scene
from zoo.pixels.scene_identity import find_previous_fingerprint
from zoo.pixels.statistics import compute_scene_statistics, drop_nodata_labels


def load_domain(data: Any, labels: Any = None, pretrained_bands: BandConfig | None = None) -> PixelDomain:
    """Opens `data` and `labels`, and computes the cube's statistics.

    `pretrained_bands` helps to resolve the axis order, and sets the order of the bands if the cube has the same ones.
    """
    scene, default_shots = resolve_scene(data, labels)
    is_format_1 = bool(pretrained_bands and pretrained_bands.is_format_1)
    with use_format_1_rules(is_format_1 and not scene.label_list):  # Without labels, there can be no new fit.
        cube, scene_labels = open_scene(scene, pretrained_bands.count if pretrained_bands else None)
        if pretrained_bands and not is_format_1 and pretrained_bands.count == cube.shape[2]:
            with suppress(BandMismatchError):
                cube = arrange_bands(cube, match_bands(pretrained_bands, cube))
        statistics = compute_scene_statistics(cube, scene.nodata is None)
    for source in scene.label_list:
        if isinstance(source, PreviousRunLabels) and source.fingerprint != statistics.fingerprint:
            run_bands = read_config(source.run_directory / CONFIG_FILE).bands
            source.check_scene(find_previous_fingerprint(scene, run_bands, [source.fingerprint]) or "", cube.name)
    valid_labels = None if scene_labels is None else drop_nodata_labels(scene_labels, statistics.spectra)
    source_location = get_source_location(data) if labels is None else None
    return PixelDomain(scene, statistics, valid_labels, default_shots, get_scene_location(data), source_location)
