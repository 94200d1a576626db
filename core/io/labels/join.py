"""Joins the labels of several files, whose classes must match with certainty."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import product

import numpy as np

from zoo.core.class_identity import ClassIdentity, fold_class_name, format_classes, match_class
from zoo.core.errors import ZooError
from zoo.core.io.labels.assembly import assemble_labels, check_label_count
from zoo.core.io.labels.class_map import apply_class_map, check_class_map
from zoo.core.io.labels.classes import ClassAssignment, check_class_ids
from zoo.core.raster.cube import Cube, IntArray
from zoo.core.raster.labels import Labels

JOINED_FILE_NAME = "all the label files"
"""Replaces the file name in error messages."""


@dataclass(eq=False)
class _LabelFile:
    name: str
    labels: Labels
    classes: list[ClassIdentity]
    joined_ids: dict[int, int] = field(default_factory=dict)
    """Maps each class id in `labels` to its id in the result."""
    notes_by_title: dict[str, list[str]] = field(default_factory=dict)

    def add_note(self, title: str, item: str) -> None:
        self.notes_by_title.setdefault(title, []).append(item)

    def convert_ids(self) -> IntArray:
        """Returns the joined id of each label."""
        file_ids = [identity.id for identity in self.classes]
        joined_ids = np.array([self.joined_ids[class_id] for class_id in file_ids], np.int64)
        return joined_ids[np.searchsorted(file_ids, self.labels.ids)]

    def list_notes(self) -> tuple[str, ...]:
        match_notes = (f"{title}: {', '.join(items)}." for title, items in self.notes_by_title.items())
        return tuple(f"{self.name}: {note}" for note in (*self.labels.notes, *match_notes))


def join_labels(
    labels_by_file: Sequence[tuple[str, Labels]], cube: Cube, class_map: Mapping[str, str | None] | None = None
) -> Labels:
    """Returns the union of the (file name, labels) pairs, after applying `class_map` to each."""
    if class_map:
        check_class_map(class_map, (labels for _, labels in labels_by_file))
        labels_by_file = [(name, apply_class_map(labels, class_map)) for name, labels in labels_by_file]
    if len(labels_by_file) == 1:
        return labels_by_file[0][1]
    check_label_count(sum(len(labels) for _, labels in labels_by_file), JOINED_FILE_NAME)
    label_sets = join_class_ids(sorted(labels_by_file, key=lambda file: file[1].is_suggestions))
    pixels, group_indices, group_class_ids = [], [], list[IntArray]()
    for labels in label_sets:
        _, first_indices, inverse_indices = np.unique(labels.groups, return_index=True, return_inverse=True)
        pixels.append(np.column_stack([labels.cols, labels.rows]))
        group_indices.append(inverse_indices + sum(map(len, group_class_ids)))
        group_class_ids.append(labels.ids[first_indices])
    notes, first = [note for labels in label_sets for note in labels.notes], label_sets[0]
    classes = ClassAssignment(
        np.concatenate(group_class_ids), dict(first.names), notes, first.generated_ids, colours=dict(first.colours)
    )
    joined = assemble_labels(
        np.concatenate(pixels, dtype=np.float64), np.concatenate(group_indices), classes, cube, JOINED_FILE_NAME
    )
    return replace(joined, source_classes=first.source_classes)


def join_class_ids(labels_by_file: Sequence[tuple[str, Labels]]) -> list[Labels]:
    """Returns the labels of each (file name, labels) pair with one id per class, and the names of all the classes."""
    files = [_LabelFile(name, labels, labels.declared_classes) for name, labels in labels_by_file]
    classes = _join_classes(files)
    check_class_ids(np.array([identity.id for identity in classes]), JOINED_FILE_NAME)
    names = {identity.id: identity.name for identity in classes if identity.name != str(identity.id)}
    generated_ids = frozenset(identity.id for identity in classes if identity.is_generated)
    colours = {
        joined_id: file.labels.colours[class_id]
        for file in reversed(files)
        for class_id, joined_id in file.joined_ids.items()
        if class_id in file.labels.colours
    }
    source_ids = {file.joined_ids[identity.id] for file in files for identity in file.labels.source_classes}
    source_classes = tuple(identity for identity in classes if identity.id in source_ids)
    return [
        replace(
            file.labels,
            ids=file.convert_ids(),
            notes=file.list_notes(),
            names=names,
            generated_ids=generated_ids,
            colours=colours,
            source_classes=source_classes,
        )
        for file in files
    ]


def _join_classes(files: list[_LabelFile]) -> list[ClassIdentity]:
    """Returns the classes of all `files`, and sets their `joined_ids`.

    The user's ids precede generated ones. Suggestions files come last, because they refer to the other files' classes.
    """
    joined: dict[int, ClassIdentity] = {}
    for is_suggestions, is_generated in product((False, True), repeat=2):
        for file in (file for file in files if file.labels.is_suggestions == is_suggestions):
            # Two classes of one file are distinct, even if they have one name.
            known_classes = list(joined.values())
            for identity in (identity for identity in file.classes if identity.is_generated == is_generated):
                if match := match_class(identity, known_classes):
                    result = match if match.has_name or not identity.has_name else match._replace(name=identity.name)
                    if not is_generated and identity != match and identity.id != match.id:
                        file.add_note("Classes that take the id of an earlier file", f"{identity} as {match.id}")
                else:
                    result = _create_class(identity, file, joined, is_first_file=file is files[0])
                    if known_classes and file is not files[0]:
                        file.add_note("New classes", result.name + _suggest_name(result, known_classes))
                joined[result.id], file.joined_ids[identity.id] = result, result.id
    return list(joined.values())


def _create_class(
    identity: ClassIdentity, file: _LabelFile, joined: Mapping[int, ClassIdentity], is_first_file: bool
) -> ClassIdentity:
    """Returns the unmatched `identity` as a new class. Raises if it could be one of the `joined` classes."""
    remedy = f'If it is a new class, give it an unused id: --class-map "{identity.name}={max([0, *joined]) + 1}".'
    if not identity.is_generated:
        if known_class := joined.get(identity.id):
            raise ZooError(
                f"The class id {identity.id} is {identity.name} in {file.name}, but {known_class.name} in another "
                f'label file. If they are one class, pass --class-map "{identity.name}={known_class.name}" '
                f"(class_map=...). {remedy}"
            )
        return identity
    unnamed_classes = [known_class for known_class in joined.values() if not known_class.has_name]
    # A suggestions file, or one that refers to the existing classes by number, uses other names only for new ones.
    uses_numbers = not all(other.has_name for other in file.classes)
    has_reused_id = is_first_file and any(known_class.id == identity.id for known_class in unnamed_classes)
    if unnamed_classes and (has_reused_id or not uses_numbers) and not file.labels.is_suggestions:
        raise ZooError(
            f"The class {identity.name} in {file.name} has no id, so it cannot be matched to the ids without a name "
            f"in another label file: {format_classes(unnamed_classes)}. Name each id with --class-map ID=NAME "
            f"(class_map=...). {remedy}"
        )
    keeps_id = is_first_file and identity.id not in joined
    return identity if keeps_id else identity._replace(id=max([0, *joined]) + 1)


def _suggest_name(identity: ClassIdentity, known_classes: list[ClassIdentity]) -> str:
    names_by_key = {
        fold_class_name(known_class.name): known_class.name for known_class in known_classes if known_class.has_name
    }
    similar_keys = get_close_matches(fold_class_name(identity.name), names_by_key, n=1, cutoff=0.8)
    return f" (did you mean {names_by_key[similar_keys[0]]}?)" if similar_keys else ""
