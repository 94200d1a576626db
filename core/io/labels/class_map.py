"""Applies a class map, which names, renames, merges, numbers or leaves out the classes of labels."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from zoo.core.class_identity import ClassIdentity, fold_class_name, format_classes
from zoo.core.errors import make_unknown_name_error
from zoo.core.io.labels.classes import NO_CLASS, check_class_ids, normalise_class_value
from zoo.core.io.labels.unlabelled import FILL_VALUES
from zoo.core.raster.labels import Labels


def check_class_map(class_map: Mapping[str, str | None], all_labels: Iterable[Labels]) -> None:
    """Raises if a key of `class_map` is no class of `all_labels`, unless it leaves out a background value."""
    known_keys = set()
    for labels in all_labels:
        known_keys |= {*labels.names.values(), *(key for identity in labels.classes for key in _list_keys(identity))}
    for key, target in _normalise_class_map(class_map).items():
        is_background = not target and key.isdecimal() and int(key) in (0, *FILL_VALUES)
        if not is_background and key not in map(fold_class_name, known_keys):
            raise make_unknown_name_error("class in the class map:", key, known_keys)


def apply_class_map(labels: Labels, class_map: Mapping[str, str | None]) -> Labels:
    """Returns `labels` with each class in `class_map` given a name, given an id if the target is a number, or removed.

    Classes with one target are merged. They keep the id of the class that already has that name, or else their lowest.
    """
    targets_by_key, classes = _normalise_class_map(class_map), labels.classes
    targets = {
        identity: targets_by_key[fold_class_name(key)]
        for identity in classes
        for key in _list_keys(identity)
        if fold_class_name(key) in targets_by_key
    }
    if not targets:
        return labels
    results = {identity: identity for identity in classes if identity not in targets}
    # Numbers come first, so that a class that keeps its id cannot be merged into by accident.
    for identity in sorted(targets, key=lambda item: (not targets[item].isdecimal(), item.is_generated)):
        if targets[identity]:
            results[identity] = _resolve_target(identity, targets[identity], list(results.values()))
    check_class_ids(np.array([result.id for result in results.values()]), "the class map")
    new_classes = _separate_ids(results.values())
    new_ids = np.array([new_classes[results[item]].id if item in results else NO_CLASS for item in classes])
    ids = new_ids[np.searchsorted([identity.id for identity in classes], labels.ids)]
    removed_classes = [identity for identity in classes if identity not in results]
    notes = [f"Classes that the class map leaves out: {format_classes(removed_classes)}."] if removed_classes else []
    return replace(
        labels,
        ids=ids,
        names={item.id: item.name for item in new_classes.values() if item.name != str(item.id)},
        notes=(*labels.notes, *notes),
        generated_ids=frozenset(item.id for item in new_classes.values() if item.is_generated),
        colours={
            new_classes[result].id: labels.colours[item.id]
            for item, result in reversed(results.items())
            if item.id in labels.colours
        },
    )[ids != NO_CLASS]


def name_generated_ids(labels: Labels, run_labels: Labels) -> Labels:
    """Returns `labels` with each number that is a generated id in `run_labels` given the name of that class."""
    names = {str(class_id): run_labels.names[class_id] for class_id in run_labels.generated_ids}
    # A format-1 legend can have a number as a name, which takes precedence over the id.
    numbers = {identity.name for identity in labels.classes if not identity.has_name} - set(names.values())
    return apply_class_map(labels, {key: name for key, name in names.items() if key in numbers})


def _normalise_class_map(class_map: Mapping[str, str | None]) -> dict[str, str]:
    return {
        fold_class_name(normalise_class_value(key)): normalise_class_value(value) for key, value in class_map.items()
    }


def _list_keys(identity: ClassIdentity) -> list[str]:
    """Returns the keys that select a class, of which the last takes precedence. A generated id selects none."""
    return [identity.name] if identity.user_id is None else [identity.name, str(identity.user_id)]


def _resolve_target(identity: ClassIdentity, target: str, classes: list[ClassIdentity]) -> ClassIdentity:
    """Returns the one of `classes` that `target` denotes, or else `identity` with the new name or id."""
    if target.isdecimal():
        matches = [known_class for known_class in classes if known_class.user_id == int(target)]
        changed = ClassIdentity(int(target), identity.name if identity.has_name else str(int(target)))
    else:
        matches = [
            known_class for known_class in classes if fold_class_name(known_class.name) == fold_class_name(target)
        ]
        changed = identity._replace(name=target)
    return matches[0] if matches else changed


def _separate_ids(classes: Iterable[ClassIdentity]) -> dict[ClassIdentity, ClassIdentity]:
    """Maps each of `classes` to itself or, if the class map gave its id to another class, to a new generated id."""
    distinct_classes = sorted(dict.fromkeys(classes), key=lambda identity: identity.is_generated)
    next_id = max((identity.id for identity in distinct_classes), default=0) + 1
    results, used_ids = {}, set()
    for identity in distinct_classes:
        if identity.id in used_ids:
            results[identity], next_id = ClassIdentity(next_id, identity.name, is_generated=True), next_id + 1
        else:
            results[identity] = identity
            used_ids.add(identity.id)
    return results
