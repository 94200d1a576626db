"""Matching the classes of reference labels to those of a map, which may lack some."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from zoo.core.class_identity import ClassIdentity, fold_class_name, format_classes, match_class
from zoo.core.errors import ZooError
from zoo.core.legend import Legend, create_mismatch_error
from zoo.core.raster.cube import IntArray
from zoo.core.raster.labels import Labels

MIN_MISSPELLING_SIMILARITY = 0.8


class ReferenceClasses(NamedTuple):
    indices: IntArray
    """Each label's index in the map's classes followed by `unmapped`."""
    unmapped: list[ClassIdentity]
    """The classes of the labels that the map lacks."""


def match_reference_classes(labels: Labels, legend: Legend, sampled_legend: Legend | None) -> ReferenceClasses:
    """Returns the class of each label. Raises if a class that `legend` lacks could be one of its classes.

    `sampled_legend` belongs to the map that a sample was drawn from. A number in a sample is an id of that map.
    """
    classes, label_classes = legend.classes, labels.classes
    if sampled_legend:
        label_classes = [_resolve_number(identity, sampled_legend.classes) for identity in label_classes]
    matches = [match_class(identity, classes) for identity in label_classes]
    unmapped = list(dict.fromkeys(item for item, match in zip(label_classes, matches, strict=True) if not match))
    is_certain = any(matches) and (sampled_legend or all(_is_comparable(identity, classes) for identity in unmapped))
    if not is_certain:
        raise create_mismatch_error(unmapped, classes)
    for identity in unmapped:
        _check_spelling(identity, classes)
    indices = [[*classes, *unmapped].index(match or item) for item, match in zip(label_classes, matches, strict=True)]
    return ReferenceClasses(np.array(indices)[np.unique(labels.ids, return_inverse=True)[1]], unmapped)


def describe_unmapped_classes(unmapped: Sequence[ClassIdentity]) -> list[str]:
    if not unmapped:
        return []
    return [
        f"The labels have classes that the map lacks, and these count as errors: {format_classes(unmapped)}. "
        f'To merge one, pass --class-map "{unmapped[0].name}=CLASS", or leave CLASS empty to treat it as unlabelled.'
    ]


def _resolve_number(identity: ClassIdentity, classes: Sequence[ClassIdentity]) -> ClassIdentity:
    if identity.has_name or match_class(identity, classes):
        return match_class(identity, classes) or identity
    return next((known_class for known_class in classes if known_class.id == identity.id), identity)


def _is_comparable(identity: ClassIdentity, classes: Sequence[ClassIdentity]) -> bool:
    """Returns whether `identity` has a name or a user's id that tells it from each of `classes`."""
    return all(
        (identity.has_name and other.has_name) or None not in (identity.user_id, other.user_id) for other in classes
    )


def _check_spelling(identity: ClassIdentity, classes: Sequence[ClassIdentity]) -> None:
    """Raises if a name without an id resembles that of one of `classes`."""
    names_by_key = {fold_class_name(other.name): other.name for other in classes if other.has_name}
    keys = get_close_matches(fold_class_name(identity.name), names_by_key, 1, MIN_MISSPELLING_SIMILARITY)
    if keys and identity.user_id is None:
        name, unused_id = identity.name, max(other.id for other in classes) + 1
        raise ZooError(
            f"The labels have the class {name!r}, and the map has {names_by_key[keys[0]]!r}. Correct the spelling, or "
            f'pass --class-map "{name}={names_by_key[keys[0]]}" (class_map=...). If it is a class that the map lacks, '
            f'give it an unused id: --class-map "{name}={unused_id}".'
        )
