"""Reading the labels that the user gave to some target images for training."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from zoo.core.errors import ZooError
from zoo.core.io.image_labels import LabelRow, match_label_rows, read_image_labels
from zoo.core.io.images import normalise_class_name
from zoo.images.class_names import apply_renames, match_class_names
from zoo.images.dataset import ImageDomain
from zoo.models.arguments import ClassRenames

MISSPELLING_SIMILARITY = 0.85
"""A label is rejected if its `difflib` ratio to a source class is at least this, and it does not match that class."""


def list_label_tables(train_labels: Any) -> list[Any]:
    """Returns the files and mappings in the argument `train_labels`, which is one of them or a list."""
    if train_labels is None:
        return []
    return list(train_labels) if isinstance(train_labels, list | tuple) else [train_labels]


def open_train_labels(
    train_labels: Any, target: ImageDomain | None, sources: Sequence[ImageDomain], renames: ClassRenames
) -> ImageDomain | None:
    """Returns the labelled images of `target`. It never reads `target.class_names`, which are held out.

    If several tables label an image, the last one applies. An image whose label `renames` drops stays unlabelled.
    """
    if not (tables := list_label_tables(train_labels)):
        return None
    if target is None or not sources:
        raise ZooError("--train-labels (train_labels=...) labels images of a target, beside a source. Give both.")
    labels = {index: label for table in tables for index, label in _read_table(table, target) if label}
    renamed = dict(zip(labels, apply_renames(list(labels.values()), renames), strict=True))
    indices = sorted(index for index, name in renamed.items() if name is not None)
    if not indices:
        raise ZooError(
            "--train-labels (train_labels=...) gives no image a label. Fill in the column `label`, and save the file."
        )
    source_classes = {name for source in sources for name in apply_renames(source.class_names or (), renames) if name}
    new_classes = _find_new_classes(set(filter(None, renamed.values())), sorted(source_classes), renames)
    notes = (f"The training labels add these classes: {', '.join(new_classes)}.",) if new_classes else ()
    return ImageDomain("the training labels", target.images.select(indices), [labels[i] for i in indices], notes)


def _read_table(table: Any, target: ImageDomain) -> Iterator[tuple[int, str | None]]:
    """Yields indices into `target` with their labels, which may be empty."""
    names = target.images.names
    if isinstance(table, str | PathLike):
        yield from enumerate(read_image_labels(table, names))
        return
    if not isinstance(table, Mapping):
        raise ZooError(
            "train_labels must be a CSV file with the columns path and label, a dict from an image's path or index to "
            f"its class name, or a list of those; got {type(table).__name__}."
        )
    rows = []
    for number, (key, label) in enumerate(table.items(), 1):
        is_index = isinstance(key, Integral)
        if is_index and not 0 <= int(key) < len(names):
            raise ZooError(f"train_labels has the index {key}, and the target has {len(names):,} images. Correct it.")
        if not isinstance(label, str | Integral | None):
            raise ZooError(f"train_labels gives {key} the label {label!r}. Give a class name, or None.")
        text = None if label is None else str(label)
        if is_index:
            yield int(key), text
        else:
            rows.append(LabelRow(number, str(key), text, None))
    yield from ((index, row.label) for index, row in match_label_rows(rows, names, Path("train_labels")).items())


def _find_new_classes(names: set[str], source_classes: list[str], renames: ClassRenames) -> list[str]:
    """Returns the `names` that match no source class. Raises for one that is probably a misspelling."""
    new_classes = sorted(names - match_class_names(names, source_classes).keys())
    classes_by_key = {normalise_class_name(name): name for name in source_classes}
    for name in (name for name in new_classes if name not in renames.values()):
        for key in get_close_matches(normalise_class_name(name), classes_by_key, 1, MISSPELLING_SIMILARITY):
            raise ZooError(
                f"The training label {name!r} is not a source class, and resembles {classes_by_key[key]!r}. Correct "
                f'it, or add it as a new class with --class-map "{name}={name}" (class_map=...).'
            )
    return new_classes
