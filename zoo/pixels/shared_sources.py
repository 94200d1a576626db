"""Sources whose labels train the target's own classifier: matching their bands, classes and values to the target's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from zoo.core.class_identity import ClassIdentity, match_class
from zoo.core.errors import ZooError
from zoo.core.io.labels.join import join_class_ids
from zoo.core.raster.band_matching import BandMismatchError
from zoo.core.raster.bands import BandConfig, Spectra
from zoo.core.raster.cube import FloatArray, IntArray
from zoo.core.raster.distribution import BandDistribution, read_sample
from zoo.core.raster.labels import Labels
from zoo.core.raster.neighbourhoods import sample_neighbourhoods
from zoo.core.raster.value_check import describe_value_mismatch
from zoo.core.recipe import PixelRecipe
from zoo.pixels.common_bands import find_empty_source_bands
from zoo.pixels.data import PixelDomain
from zoo.pixels.model_bands import check_flagged_bands, prepare_cube
from zoo.pixels.module import build_corrector
from zoo.pixels.previous_run import PreviousRunLabels

MAX_COMPARED_PIXELS = 30
"""Per class and scene."""
MIN_PERMUTED_AGREEMENT, MIN_PERMUTATION_ADVANTAGE = 0.7, 0.35
MIN_UNRELATED_PIXELS, MIN_CHANCE_RATIO = 40, 1.25


@dataclass(frozen=True, eq=False)
class SharedSource:
    domain: PixelDomain
    """With the target's bands, and corrected to its values."""
    notes: tuple[str, ...]
    """What was converted to match them."""


def share_source(recipe: PixelRecipe, target: PixelDomain, source: PixelDomain) -> SharedSource:
    """Returns `source` with the target's bands and values. Raises if its bands or units do not match."""
    bands = target.statistics.spectra.bands
    spectra = _read_with_bands(source, bands, target)
    correction = None
    if corrector := build_corrector(recipe, spectra.shape[2]):
        # The source is the reference, because the target may lack some of its classes.
        corrector.fit(sample_neighbourhoods(spectra))
        correction = corrector.estimate(sample_neighbourhoods(target.statistics.spectra))
    statistics = replace(source.statistics, spectra=replace(spectra, correction=correction and correction.invert()))
    return SharedSource(replace(source, statistics=statistics), spectra.cube.notes[len(source.cube.notes) :])


def _read_with_bands(source: PixelDomain, bands: BandConfig, target: PixelDomain) -> Spectra:
    checks_values = source.scene.check_values and target.scene.check_values
    try:
        cube = prepare_cube(replace(source.scene, check_values=checks_values), source.cube, bands)
    except BandMismatchError as error:
        raise ZooError(
            f"{source.cube.name} does not have the bands of {target.cube.name}: {error.reason}. Give --bands for the "
            "target and again for each source, or use files that state their wavelengths, or label the target."
        ) from None
    check_flagged_bands(bands, cube)
    distribution = BandDistribution.from_sample(read_sample(cube))
    if checks_values and (reason := describe_value_mismatch(bands, cube, distribution)):
        raise ZooError(
            f"{source.cube.name} cannot be compared with {target.cube.name}: {reason}. Convert its values, or reorder "
            "its bands with --bands. If the values are right, pass --no-check-values (Scene.check_values=False)."
        )
    return Spectra(cube, bands)


def was_shared(target: PixelDomain, source: PixelDomain) -> bool:
    """Returns whether `source` shared the head of a run that is among the labels of `target`."""
    runs = [labels for labels in target.scene.label_list if isinstance(labels, PreviousRunLabels)]
    return any(source.statistics.fingerprint in run.shared_fingerprints for run in runs)


def has_common_classes(classes: Sequence[ClassIdentity], source: PixelDomain) -> bool:
    """Returns whether `source` has most of the target's `classes`."""
    source_classes = source.require_labels().classes
    return 2 * sum(match_class(identity, source_classes) is not None for identity in classes) > len(classes)


def share_labelled_source(
    recipe: PixelRecipe, target: PixelDomain, train: Labels, source: PixelDomain
) -> SharedSource | None:
    """Returns `source` if it has the target's bands and units, and its class ids mean those of the `train` labels."""
    if find_empty_source_bands(target.statistics.spectra.bands, source):
        return None
    source_labels = source.require_labels()
    matches = [(identity, match_class(identity, source_labels.classes)) for identity in train.classes]
    try:
        shared = share_source(recipe, target, source)
        train, source_labels = join_class_ids([(target.cube.name, train), (source.cube.name, source_labels)])
    except ZooError:
        return None
    if all(identity.has_name and match.has_name for identity, match in matches if match):
        return shared
    source_pixels = _read_class_sample(shared.domain.statistics.spectra, source_labels)
    return shared if _have_same_meaning(source_pixels, _read_class_sample(target.statistics.spectra, train)) else None


def _have_same_meaning(source: tuple[FloatArray, IntArray], target: tuple[FloatArray, IntArray]) -> bool:
    """Returns False if the target's nearest source pixels show that the two files use one id for two classes."""
    (source_spectra, source_ids), (target_spectra, target_ids) = source, target
    scale = source_spectra.std(0) + 1e-12
    predicted_ids = source_ids[cdist(target_spectra / scale, source_spectra / scale).argmin(1)]
    class_ids, indices = np.unique([target_ids, predicted_ids], return_inverse=True)
    confusion = np.zeros((len(class_ids),) * 2)
    np.add.at(confusion, tuple(indices), 1 / len(target_ids))
    best_agreement = confusion[linear_sum_assignment(confusion, maximize=True)].sum()
    agreement, chance_agreement = confusion.trace(), 1 / len(np.unique(source_ids))
    is_permuted = best_agreement >= max(MIN_PERMUTED_AGREEMENT, agreement + MIN_PERMUTATION_ADVANTAGE)
    is_unrelated = len(target_ids) >= MIN_UNRELATED_PIXELS and agreement < MIN_CHANCE_RATIO * chance_agreement
    return not (is_permuted or is_unrelated)


def _read_class_sample(spectra: Spectra, labels: Labels) -> tuple[FloatArray, IntArray]:
    """Returns the spectra (N, bands) and class ids of evenly spaced labels of each class."""
    class_indices = (np.flatnonzero(labels.ids == class_id) for class_id in np.unique(labels.ids))
    sample = labels[np.concatenate([i[:: math.ceil(len(i) / MAX_COMPARED_PIXELS)] for i in class_indices])]
    positions = zip(sample.rows.tolist(), sample.cols.tolist(), strict=True)
    return np.stack([spectra[np.s_[row : row + 1, col : col + 1]][0, 0] for row, col in positions]), sample.ids
