"""`zoo.evaluate_map`: the accuracy and the class areas of a map, from a validation sample or from other labels."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from zoo.api.map_origin import open_map
from zoo.core import distributed
from zoo.core.errors import ZooError
from zoo.core.pixels.classmap import ClassMap
from zoo.core.pixels.scene import Scene
from zoo.core.raster.labels import Labels, encode_positions
from zoo.models.arguments import ClassRenames
from zoo.models.inputs import list_input_files
from zoo.models.notes import log_notes
from zoo.pixels.inputs import resolve_scene
from zoo.pixels.reading import open_scene
from zoo.pixels.validation.accuracy import MapAccuracy
from zoo.pixels.validation.assessment import assess_labels, assess_sample
from zoo.pixels.validation.design import SampleDesign, match_designs
from zoo.pixels.validation.stored_map import CONFIDENCE_FILE, MAP_FILE, StoredMap
from zoo.pixels.validation.stored_run import StoredRun

type LabelReader = Callable[[Path], Labels]
"""Returns the labels on the grid of the map at a path."""


def evaluate_map(
    run_directory: str | PathLike[str],
    labels: Any,
    *,
    map: str | PathLike[str] | ClassMap | None = None,
    class_map: ClassRenames | None = None,
    labels_crs: str | None = None,
    labels_nodata: float | None = None,
) -> MapAccuracy:
    """Compares a map with `labels`, as `zoo evaluate --out` does. The result's `save` writes the report.

    If `labels` are points of `draw_sample` for this run, the result has area-weighted accuracies and error-adjusted
    areas with 95% intervals. Other labels give plain counts, without the training pixels. `map` is a GeoTIFF or a
    prediction. It defaults to the map that was sampled, or else to the run's map.tif. The other arguments are fields
    of `Scene`.
    """

    def read_labels(map_path: Path) -> Labels:
        scene = Scene(map_path, labels, class_map=class_map, labels_crs=labels_crs, labels_nodata=labels_nodata)
        if (result := open_scene(resolve_scene(scene)[0])[1]) is None:
            raise ZooError("Evaluating a map needs labels. Give them with --labels (labels=...).")
        return result

    def evaluate() -> MapAccuracy:
        run = StoredRun.open(run_directory)
        designs = SampleDesign.read_all(run.directory)
        if not isinstance(map, ClassMap):
            map_run, stored_map = open_map(run, map or _find_sampled_map(run, designs, read_labels))
            return _assess_map(run, map_run, stored_map, read_labels(stored_map.path), designs, map is not None)
        with TemporaryDirectory() as directory:
            map.save(map_path := Path(directory, MAP_FILE))
            map.save_confidence(confidence_path := Path(directory, CONFIDENCE_FILE))
            stored_map = StoredMap.open(map_path, map.legend, confidence_path, f"the map of {map.cube.name}")
            return _assess_map(run, run, stored_map, read_labels(map_path), designs, True)

    accuracy = distributed.run_on_rank_zero(evaluate)
    log_notes(accuracy.notes)
    return replace(accuracy, inputs=tuple(list_input_files(labels)))


def _find_sampled_map(run: StoredRun, designs: Sequence[SampleDesign], read_labels: LabelReader) -> Path | None:
    """Returns the map that the labels are a sample of, unless it is the run's own."""
    for stored_path in {design.map_path for design in designs} - {MAP_FILE}:
        with suppress(ZooError):  # The map may have been deleted, or lie elsewhere than the labels.
            matches = match_designs(designs, read_labels(path := run.resolve_stored_path(stored_path)))
            if matches and matches[0].map_path == stored_path:
                return path
    return None


def _assess_map(
    run: StoredRun,
    map_run: StoredRun,
    stored_map: StoredMap,
    labels: Labels,
    designs: Sequence[SampleDesign],
    is_map_given: bool,
) -> MapAccuracy:
    """`run` holds the `designs`, and `map_run` made the map."""
    if not (matches := match_designs(designs, labels)):
        if labels.is_suggestions:
            raise ZooError(
                f"Most of the labelled points are not points that `zoo sample {run.directory}` drew on the grid of "
                f"{stored_map.name}. If they were drawn from another run, give that run as DIR, and this map with "
                "--map (map=...). If they were moved, undo that. Points of `zoo suggest` cannot measure a map."
            )
        fingerprint = map_run.get_fingerprint(stored_map.cube)
        test_labels, notes = map_run.holdout.select_test_labels(fingerprint, labels, stored_map.cube)
        if fingerprint and (excluded_count := len(labels) - len(test_labels)):
            notes.append(f"Labelled pixels that trained or share a polygon with one, left out: {excluded_count:,}.")
        return assess_labels(stored_map, test_labels, [*labels.notes, *notes])
    design, notes = _pool_designs(matches), list(labels.notes)
    if stored_map.summary.digest != design.map_digest:
        sampled_path = run.resolve_stored_path(design.map_path)
        is_same_path = stored_map.path.resolve() == sampled_path.resolve()
        if not (is_map_given or is_same_path):
            raise ZooError(f"The sample was drawn from {sampled_path}, which is not there. Give a map with --map.")
        _check_design_applies(design, map_run, stored_map, labels)
        origin = "an earlier version of this file" if is_same_path else sampled_path
        notes.append(
            f"The sample was drawn from another map: {origin}. These figures are for the current "
            f"{stored_map.name}, weighted by the strata of the sampled map. They overstate its accuracy if the "
            "sample's labels were used to make or to choose it."
        )
    return assess_sample(stored_map, labels, design, notes)


def _pool_designs(designs: list[SampleDesign]) -> SampleDesign:
    if len({(design.map_digest, design.buffer) for design in designs}) > 1:
        raise ZooError(
            "The labels hold samples of different maps, or with different buffers, which cannot be weighted together. "
            "Evaluate one sample at a time."
        )
    return reduce(SampleDesign.pool, designs)


def _check_design_applies(design: SampleDesign, map_run: StoredRun, stored_map: StoredMap, labels: Labels) -> None:
    """Raises unless a sample of another map is also a probability sample of `stored_map`, and independent of it."""
    remedy = "Draw a new sample of this map with `zoo sample`"
    if stored_map.summary.extent_digest != design.extent_digest:
        raise ZooError(
            f"The sample was drawn from a map with another grid or other no-data pixels than {stored_map.name}, so it "
            f"does not represent this one. {remedy}."
        )
    points = labels[design.find_strata(labels) >= 0]
    training_positions = encode_positions(*map_run.locate_training_pixels(stored_map.cube).T)
    if (is_trained := np.isin(encode_positions(points.rows, points.cols), training_positions)).any():
        raise ZooError(
            f"The model in {map_run.directory} was trained on {is_trained.sum():,} of the sample's points, so they "
            f"cannot measure its map. {remedy}. If new training polygons cover them by chance, clear their class "
            f"instead. The first is at row {points.rows[is_trained][0]}, col {points.cols[is_trained][0]}."
        )
