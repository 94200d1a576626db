"""Comparing a stored map with reference labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zoo.core.errors import ZooError
from zoo.core.estimation import MIN_STRATUM_SIZE, Estimate, Indicators, StratifiedSample
from zoo.core.io.pixel_area import SQUARE_METRES_PER_HECTARE
from zoo.core.raster.cube import IntArray
from zoo.core.raster.labels import Labels
from zoo.pixels.validation.accuracy import ClassAccuracy, MapAccuracy, StratumCounts
from zoo.pixels.validation.design import SampleDesign
from zoo.pixels.validation.reference import describe_unmapped_classes, match_reference_classes
from zoo.pixels.validation.sampling import MAX_UNASSESSED_FRACTION, UNCLASSIFIED_NAME
from zoo.pixels.validation.stored_map import NO_DATA, StoredMap

PLAIN_COUNT_NOTE = (
    "These labels are not a probability sample of the map, so the accuracies are plain counts that describe only the "
    "labelled pixels. For area estimates and intervals, draw a sample with `zoo sample`."
)


@dataclass(frozen=True, eq=False)
class _Weighting:
    """How labels represent the map. Without a `sample`, each counts once and represents nothing else."""

    sample: StratifiedSample | None = None
    strata: Sequence[StratumCounts] = ()

    def estimate_percent(
        self, is_match: NDArray[np.bool_], get_indicators: Callable[[NDArray[np.bool_]], Indicators]
    ) -> Estimate | None:
        """`is_match` is the property of each label that the figure depends on, such as being a given class."""
        numerator, denominator = get_indicators(is_match)
        if self.sample:
            estimate = self.sample.estimate_ratio(numerator, denominator, get_indicators(~is_match))
            return estimate and estimate.scale(100)
        return Estimate(100 * float(numerator[denominator].mean())) if denominator.any() else None

    def estimate_class(self, is_true: NDArray[np.bool_], is_mapped: NDArray[np.bool_]) -> list[Estimate | None]:
        """Returns a class's percentage of the area, its user's accuracy and its producer's accuracy."""
        is_any = np.ones_like(is_true)
        return [
            self.estimate_percent(is_true, lambda is_match: (is_match, is_any)) if self.sample else None,
            self.estimate_accuracy(is_true, is_mapped),
            self.estimate_percent(is_true, lambda is_match: (is_match & is_mapped, is_match)),
        ]

    def estimate_accuracy(self, is_correct: NDArray[np.bool_], is_included: NDArray[np.bool_]) -> Estimate | None:
        return self.estimate_percent(is_correct, lambda is_match: (is_match & is_included, is_included))


def assess_labels(stored_map: StoredMap, labels: Labels, notes: Sequence[str]) -> MapAccuracy:
    """Returns plain counts, for `labels` that are no probability sample."""
    mapped = stored_map.read_indices(labels)
    if not (has_data := mapped != NO_DATA).any():
        raise ZooError(f"No label lies on a pixel of {stored_map.name} that has data and did not train. Give others.")
    nodata_notes = [] if has_data.all() else [f"Labels on no-data pixels, left out: {np.sum(~has_data):,}."]
    all_notes = [PLAIN_COUNT_NOTE, *notes, *nodata_notes]
    return _create_accuracy(stored_map, labels[has_data], mapped[has_data], _Weighting(), None, all_notes)


def assess_sample(stored_map: StoredMap, labels: Labels, design: SampleDesign, notes: Sequence[str]) -> MapAccuracy:
    """Returns area-weighted estimates from those of `labels` that lie on the points of `design`."""
    strata, areas = design.find_strata(labels), np.array([stratum.area for stratum in design.strata])
    sizes = np.bincount(strata[strata >= 0], minlength=len(areas))
    counts = [
        StratumCounts(stratum.name, 100 * stratum.area / float(areas.sum()), len(stratum.points), int(size))
        for stratum, size in zip(design.strata, sizes, strict=True)
        if stratum.area
    ]
    is_scored = (strata >= 0) & (sizes[strata] >= MIN_STRATUM_SIZE)
    all_notes = [*notes, *_describe_sample(counts, int(np.sum(strata < 0)), design)]
    weighting = _Weighting(StratifiedSample(strata[is_scored], areas), counts)
    labels = labels[is_scored]
    return _create_accuracy(stored_map, labels, stored_map.read_indices(labels), weighting, design, all_notes)


def _describe_sample(counts: list[StratumCounts], stray_count: int, design: SampleDesign) -> Iterator[str]:
    """Yields notes on what the estimates leave out. Raises if that is too much of the map."""
    drawn_count, labelled_count = sum(item.drawn for item in counts), sum(item.labelled for item in counts)
    if unassessed := [item for item in counts if item.labelled < MIN_STRATUM_SIZE]:
        names, percent = ", ".join(item.name for item in unassessed), sum(item.area_percent for item in unassessed)
        problem = f"Fewer than {MIN_STRATUM_SIZE} labelled points lie in the area mapped as {names} ({percent:.2g}%)"
        if percent > 100 * MAX_UNASSESSED_FRACTION:
            raise ZooError(
                f"{problem}, so the map's accuracy cannot be estimated. {labelled_count:,} of the sample's "
                f"{drawn_count:,} points are labelled. Label more of them, and save the edits."
            )
        yield f"{problem}. The estimates assume that this area is like the rest of the map."
    if stray_count:
        yield f"Labels that were moved off their pixel or added to the sample, left out: {stray_count:,}."
    if labelled_count < drawn_count:
        yield (
            f"Sample points without a label: {drawn_count - labelled_count:,} of {drawn_count:,}. The estimates assume "
            "that they are like the labelled points of the same map class, so skipping hard points overstates accuracy."
        )
    if design.excluded_fraction > MAX_UNASSESSED_FRACTION:
        yield (
            f"{design.excluded_fraction:.1%} of the map lies within {design.buffer} pixels of a training pixel, and "
            "was not sampled. The estimates assume that it is like the rest of its map class."
        )


def _describe_unreliable_intervals(classes: Sequence[ClassAccuracy], sample: StratifiedSample) -> Iterator[str]:
    half_widths = ((item.name, item.estimated_percent and item.estimated_percent.ci95) for item in classes)
    if names := [name for name, ci95 in half_widths if ci95 and ci95 < 100 * sample.min_reliable_ci95]:
        yield (
            f"The sample holds few of the map's errors for these classes, so the intervals of their areas are "
            f"approximate and may be too narrow: {', '.join(names)}. A larger --count makes them reliable."
        )


def _create_accuracy(
    stored_map: StoredMap,
    labels: Labels,
    mapped: IntArray,
    weighting: _Weighting,
    design: SampleDesign | None,
    notes: list[str],
) -> MapAccuracy:
    """`mapped` has the index of `stored_map` at each of `labels`."""
    legend, areas, sample = stored_map.legend, stored_map.summary.areas, weighting.sample
    truth, unmapped = match_reference_classes(labels, legend, design.legend if design else None)
    class_count = len(legend) + len(unmapped)
    mapped = np.where(mapped == stored_map.unclassified_index, class_count, mapped)
    mapped_percents = (100 * areas / areas.sum()).tolist()
    identities = [
        *zip(legend.ids, legend.names, legend.hex_colours, mapped_percents, strict=False),
        *((identity.user_id, identity.name, None, 0.0) for identity in unmapped),
    ]
    unassessed_names = {item.name for item in weighting.strata if item.labelled < MIN_STRATUM_SIZE}
    classes = []
    for index, identity in enumerate(identities):
        estimates = weighting.estimate_class(truth == index, mapped == index)
        classes.append(ClassAccuracy(*identity, *([None] * 3 if identity[1] in unassessed_names else estimates)))
    notes += describe_unmapped_classes(unmapped)
    notes += _describe_unreliable_intervals(classes, sample) if sample else []
    if unclassified_percent := mapped_percents[-1]:
        classes.append(ClassAccuracy(None, UNCLASSIFIED_NAME, None, unclassified_percent, None, None, None))
        notes.append(
            f"{unclassified_percent:.1f}% of the map is unclassified. Overall accuracy leaves that out. "
            "Producer's accuracy and the estimated areas include it."
        )
    cells, shape = np.ravel_multi_index((truth, mapped), (len(classes),) * 2), (len(classes),) * 2
    weights = 100 * sample.point_weights / sample.point_weights.sum() if sample else None
    return MapAccuracy(
        map_name=stored_map.name,
        overall_accuracy=weighting.estimate_accuracy(truth == mapped, mapped < class_count),
        classes=classes,
        total_ha=float(areas.sum()) / SQUARE_METRES_PER_HECTARE if stored_map.pixel_areas else None,
        confusion=np.bincount(cells, minlength=len(classes) ** 2).reshape(shape),
        area_confusion=np.bincount(cells, weights, len(classes) ** 2).reshape(shape).astype(float) if sample else None,
        strata=list(weighting.strata),
        notes=[*notes, *stored_map.notes],
    )
