"""Converts the class values of a label file's rows or features to class ids."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo.core import limits
from zoo.core.class_identity import fold_class_name
from zoo.core.errors import ZooError
from zoo.core.io.variable import Array
from zoo.core.raster.cube import IntArray

MAX_CLASS_ID = 2**31 - 1
NO_CLASS = -1
PREDICTED_CLASS_FIELD = "zoo_guess"
"""The predicted class in a suggestions file. The name identifies such a file, and fits a Shapefile's length limit."""
SAMPLE_POINT_FIELD = "zoo_point"
"""The number of a point in a validation sample. The name identifies such a file."""
NULL_VALUES = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
NUMBER_PATTERN = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


class ClassAssignment(NamedTuple):
    """The classes of the rows or features of a label file."""

    ids: IntArray
    """One class id per row or feature, or `NO_CLASS`."""
    names: dict[int, str]
    notes: list[str]
    generated_ids: frozenset[int] = frozenset()
    is_suggestions: bool = False
    colours: Mapping[int, str] = {}


def normalise_class_value(value: object) -> str:
    """Returns a class name or id as text, which is empty for a null value."""
    # macOS writes accents as combining characters, and fixed-width exports pad with NUL.
    text = "" if value is None else unicodedata.normalize("NFC", str(value)).replace("\0", " ")
    text = " ".join(text.split())
    return "" if text in NULL_VALUES else re.sub(r"^(\d+)[.,]0+$", r"\1", text)


def parse_number(text: str) -> float | None:
    """Returns the number in a normalised class value, or None if it is a name."""
    return float(text.replace(",", ".")) if NUMBER_PATTERN.fullmatch(text) else None


def check_class_ids(values: Array, file_name: str) -> None:
    """Raises unless all `values` are integers in [0, `MAX_CLASS_ID`]."""
    invalid_values = values[(values < 0) | (values.astype(np.float64) > MAX_CLASS_ID) | (values != np.floor(values))]
    if invalid_values.size:
        value = f"{invalid_values[0]:.12g}"
        raise ZooError(
            f"The labels ({file_name}) contain the value {value}, but class ids are integers from 0 to "
            f"{MAX_CLASS_ID:,}. If it means unlabelled, pass --labels-nodata {value} (labels_nodata=...). "
            "Otherwise renumber the classes."
        )


def check_class_count(class_count: int, file_name: str) -> None:
    limits.check_limit(
        class_count, limits.MAX_CLASSES, f"Classes in {file_name}", "Check that these values are the classes."
    )


def assign_class_ids(
    texts: Sequence[str], class_names: Mapping[int, str], nodata: float | None, file_name: str
) -> ClassAssignment:
    """Returns a class id for each of the normalised values in `texts`.

    A number is an id, and so is a name in `class_names`. The other names get the next ids, in sorted order.
    """
    text_counts = Counter(filter(None, texts))
    check_class_count(len({fold_class_name(text) for text in text_counts}), file_name)
    numbers = {text: number for text in text_counts if (number := parse_number(text)) is not None}
    for text in [text for text, number in numbers.items() if number == nodata]:
        del text_counts[text], numbers[text]
    if text_counts.keys() <= set(class_names.values()):
        numbers = {}
    elif len(numbers) < len(text_counts):  # Among names, a code such as "2.1" is a name too.
        numbers = {text: number for text, number in numbers.items() if text.isdecimal()}
    check_class_ids(np.array(list(numbers.values())), file_name)
    ids_by_text = {text: int(number) for text, number in numbers.items()}

    names = [text for text, _ in text_counts.most_common() if text not in numbers]
    ids_by_key = {fold_class_name(name): class_id for class_id, name in class_names.items()}
    # Of the spellings that differ only in case or width, the most frequent becomes the class name.
    spellings_by_key = {fold_class_name(name): name for name in reversed(names)}
    new_names = sorted(name for key, name in spellings_by_key.items() if key not in ids_by_key)
    generated_names = dict(enumerate(new_names, max([0, *class_names, *ids_by_text.values()]) + 1))
    check_class_ids(np.array(list(generated_names)), file_name)
    ids_by_key |= {fold_class_name(name): class_id for class_id, name in generated_names.items()}
    ids_by_text |= {name: ids_by_key[fold_class_name(name)] for name in names}

    notes = []
    if merged_count := len(names) - len(spellings_by_key):
        notes.append(
            f"Class names that differ from another only in letter case or width, merged with it: {merged_count:,}."
        )
    if similar_names := _format_similar_names([*class_names.values(), *new_names]):
        notes.append(
            f"Class names that differ only in trailing punctuation, kept as separate classes: {similar_names}. "
            "To merge two, pass --class-map NAME=NAME (class_map=...)."
        )
    if null_count := len(texts) - text_counts.total():
        notes.append(f"Labels without a class, left out: {null_count:,}.")
    ids = np.array([ids_by_text.get(text, NO_CLASS) for text in texts], dtype=np.int64)
    return ClassAssignment(ids, {**class_names, **generated_names}, notes, frozenset(generated_names))


def _format_similar_names(names: Sequence[str]) -> str:
    """Returns the groups of `names` that differ only in trailing punctuation, as a list for a note."""
    names_by_stem: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        punctuation = "".join(character for character in name if unicodedata.category(character)[0] in "PZ")
        names_by_stem.setdefault(fold_class_name(name.rstrip(punctuation)), []).append(name)
    groups = [group for group in names_by_stem.values() if len(set(map(fold_class_name, group))) > 1]
    return ", ".join(" and ".join(map(repr, group)) for group in groups)


def assign_single_class(count: int) -> ClassAssignment:
    """Returns class id 1 for each of `count` rows or features of a mask, of which only the positions are used."""
    return ClassAssignment(np.ones(count, np.int64), {}, [])
