"""Finds the columns of a table, or the fields of a layer, that hold the class ids and the class names."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, permutations

from zoo.core.class_identity import fold_class_name
from zoo.core.colours import parse_colour, select_class_colours
from zoo.core.errors import ZooError, make_unknown_name_error
from zoo.core.io.labels.classes import (
    PREDICTED_CLASS_FIELD,
    SAMPLE_POINT_FIELD,
    ClassAssignment,
    assign_class_ids,
    normalise_class_value,
    parse_number,
)
from zoo.core.io.labels.options import LabelOptions

# These constants apply to normalised column names. A Shapefile truncates names to ten characters.
PREFERRED_KEYS = ("class", "classid", "label", "labelid", "classname", "classes", "labels", "category", "landcover")
ID_AFFIX = "id|code?|cd|val(?:ue?)?|num(?:ber)?|no|nr|int"
NAME_AFFIX = "name?|nm|nom|nombre|nome|label|desc(?:r|ription)?|info|text|txt|str|type"
AFFIX_PATTERN = re.compile(f"^(?:id|code?|nom|name)(?=...)|(?:{ID_AFFIX}|{NAME_AFFIX})$")
CLASS_STEM_PATTERN = re.compile(
    r"(macro|sub|lc|lulc|landcover)?(class(es?)?|clase|klasse)\d*|labels?|category|land(cover|use)|lulc|lc"
)
ABBREVIATED_KEY_PATTERN = re.compile(r"m?c(id|name|info)")
"""The class and macroclass fields of the Semi-Automatic Classification Plugin for QGIS."""
COLOUR_KEY_PATTERN = re.compile(r"(class|fill|hex|rgba?)?(colou?r?|hex|rgba?)(hex|code|rgba?)?")
GENERIC_ID_PATTERN = re.compile(f"{ID_AFFIX}|gridcode|dn")
GENERIC_NAME_PATTERN = re.compile(NAME_AFFIX)
IGNORED_KEY_PATTERN = re.compile(r"|zoo(guess|point)|(ogc)?fid|objectid|systemindex|unnamed\d+|shape(area|leng|length)")
"""Columns that software adds."""


@dataclass(eq=False)
class _Column:
    name: str
    read: Callable[[str], Iterable[object]]

    @cached_property
    def key(self) -> str:
        return normalise_column_name(self.name)

    @cached_property
    def stem(self) -> str:
        """The key without an affix that means id or name: "crop" for "crop_id" and "CropName"."""
        return AFFIX_PATTERN.sub("", self.key)

    @cached_property
    def texts(self) -> list[str]:
        return list(map(normalise_class_value, self.read(self.name)))

    @cached_property
    def distinct_texts(self) -> set[str]:
        return {fold_class_name(text) for text in self.texts if text}

    @cached_property
    def is_numeric(self) -> bool:
        return all(parse_number(text) is not None for text in self.distinct_texts)

    @property
    def has_repeats(self) -> bool:
        return len(self.distinct_texts) < sum(map(bool, self.texts))

    @property
    def has_colour_codes(self) -> bool:
        """Whether the values are colours such as "#ff0000". A word such as "red" may be a class name."""
        return all(parse_colour(text) and not text.isalpha() for text in self.distinct_texts)

    @property
    def has_class_key(self) -> bool:
        """Whether the column's name says that it holds classes."""
        return any(map(CLASS_STEM_PATTERN.fullmatch, (self.key, self.stem))) or bool(
            ABBREVIATED_KEY_PATTERN.fullmatch(self.key)
        )

    def list_pairs(self, other: "_Column") -> list[tuple[str, str]]:
        """Returns the distinct pairs of values, without letter case, in the rows that have both."""
        rows = zip(self.texts, other.texts, strict=True)
        return sorted(
            {(fold_class_name(text), fold_class_name(other_text)) for text, other_text in rows if text and other_text}
        )

    def is_equivalent(self, other: "_Column") -> bool:
        """Returns whether the values correspond one to one."""
        pairs = self.list_pairs(other)
        return 0 < len(pairs) == len({text for text, _ in pairs}) == len({text for _, text in pairs})


def normalise_column_name(column: str) -> str:
    """Returns `column` without case, punctuation and unit: "Class_ID" becomes "classid", and "X (m)" becomes "x"."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", column.casefold())


def is_suggestions_file(columns: Sequence[str]) -> bool:
    """Returns whether `zoo suggest` or `zoo sample` wrote these `columns`. `labels_crs` does not apply to them."""
    keys = set(map(normalise_column_name, columns))
    return any(normalise_column_name(field) in keys for field in (PREDICTED_CLASS_FIELD, SAMPLE_POINT_FIELD))


def read_classes(
    column_names: Sequence[str],
    read_column: Callable[[str], Iterable[object]],
    requested_name: str | None,
    options: LabelOptions,
    file_name: str,
    check_column: Callable[[str], None] = lambda _: None,
) -> ClassAssignment:
    """Returns the class of each row, from the column `requested_name` or else from the detected class column.

    If another column holds the names of its ids, or the ids of its names, both are kept. `check_column` is called
    with the name of each column that is used.
    """
    all_columns = [_Column(name, read_column) for name in dict.fromkeys(column_names) if name.strip()]
    columns = [column for column in all_columns if not IGNORED_KEY_PATTERN.fullmatch(column.key)]
    colour_column = next((column for column in columns if COLOUR_KEY_PATTERN.fullmatch(column.key)), None)
    if colour_column and len(columns) > 1 and colour_column.has_colour_codes:
        columns.remove(colour_column)
    primary = _get_column(all_columns, requested_name, file_name) if requested_name else _detect(columns, file_name)
    paired_column = _find_paired_column(primary, columns)
    for column in filter(None, (primary, paired_column)):
        check_column(column.name)
    texts, names = primary.texts, dict[int, str]()
    if paired_column:
        texts, names = _combine_columns(
            primary, paired_column, fills_gaps=paired_column.has_class_key and not requested_name
        )
    classes = assign_class_ids(texts, {**names, **options.class_names}, options.nodata, file_name)
    if paired_column and paired_column.is_numeric and not (paired_column.has_class_key or paired_column.has_repeats):
        classes.notes.append(f"Each class has one row, and its id was read from {paired_column.name}.")
    unused_names = [column.name for column in _list_class_columns(columns) if column not in (primary, paired_column)]
    if unused_names and not requested_name:
        classes.notes.append(
            f"The classes were read from {primary.name}, and not from {', '.join(unused_names)}. "
            f"To change that, pass {file_name}:{unused_names[0]}."
        )
    if colour_column:
        pairs = set(zip(classes.ids.tolist(), colour_column.texts, strict=True))
        classes = classes._replace(colours=select_class_colours((key, parse_colour(text)) for key, text in pairs))
    return classes._replace(is_suggestions=is_suggestions_file(column_names))


def _get_column(columns: list[_Column], name: str, file_name: str) -> _Column:
    matches = [column for column in columns if column.key == normalise_column_name(name)]
    if not matches:
        raise make_unknown_name_error(f"column in {file_name}", name, [column.name for column in columns])
    return min(matches, key=lambda column: column.name != name)


def _list_class_columns(columns: list[_Column]) -> list[_Column]:
    """Returns the non-empty columns whose names say that they hold classes, in order of preference."""
    class_columns = [column for column in columns if column.has_class_key and column.distinct_texts]
    return sorted(class_columns, key=lambda column: (*PREFERRED_KEYS, column.key).index(column.key))


def _detect(columns: list[_Column], file_name: str) -> _Column:
    """Returns the class column. Raises if several columns with different classes are equally plausible."""
    if not columns:
        raise ZooError(f"{file_name} has no class column. Add one named 'class'.")
    if candidates := _list_class_columns(columns):
        first, *others = candidates
        is_unambiguous = first.key == "class" and not any(other.stem == "macroclass" for other in others)
        if is_unambiguous or all(map(first.is_equivalent, others)):
            return first
    elif empty_columns := [column for column in columns if column.has_class_key]:
        return empty_columns[0]
    elif len(columns) == 1:
        return columns[0]
    else:
        # A pair such as id and name holds classes if its values repeat, or if there is no other column.
        id_columns = [
            column
            for column in columns
            if _may_hold_ids(column)
            and _find_paired_column(column, columns)
            and (len(columns) == 2 or column.has_repeats)
        ]
        if len(id_columns) == 1:
            return id_columns[0]
    choices = ", ".join(f"{file_name}:{column.name}" for column in candidates or columns)
    raise ZooError(
        f"The class column of {file_name} is ambiguous{_describe_disagreement(candidates)}. Specify one: {choices}."
    )


def _describe_disagreement(columns: list[_Column]) -> str:
    """Returns a clause with a value of one of `columns` that has two values in another, if there is one."""
    for column, other in permutations(columns, 2):
        for (text, first), (next_text, second) in pairwise(column.list_pairs(other)):
            if text == next_text:
                return f": {column.name} {text!r} occurs with both {other.name} {first!r} and {second!r}"
    return ""


def _may_hold_ids(column: _Column) -> bool:
    return (column.stem != column.key or bool(GENERIC_ID_PATTERN.fullmatch(column.key))) and column.is_numeric


def _find_paired_column(primary: _Column, columns: list[_Column]) -> _Column | None:
    """Returns the column with the names of the ids in `primary`, or with the ids of the names in it."""
    generic_pattern = GENERIC_NAME_PATTERN if primary.is_numeric else GENERIC_ID_PATTERN
    candidates = [
        *(column for column in columns if primary.stem and column.stem == primary.stem),
        *_list_class_columns(columns),
        *(column for column in columns if generic_pattern.fullmatch(column.key)),
    ]
    if len(columns) == 2 and primary.is_numeric and primary.has_repeats:
        candidates += columns
    paired_columns = (column for column in candidates if column.is_numeric != primary.is_numeric)
    return next((column for column in paired_columns if _has_valid_ids(column) and primary.is_equivalent(column)), None)


def _has_valid_ids(column: _Column) -> bool:
    return not column.is_numeric or all(text.removeprefix("-").isdecimal() for text in column.distinct_texts)


def _combine_columns(primary: _Column, paired_column: _Column, fills_gaps: bool) -> tuple[list[str], dict[int, str]]:
    """Returns each row's id, or its name if no row gives that name an id, and the names by id.

    A row that is empty in `primary` has a class only if `fills_gaps`.
    """
    id_column, name_column = (primary, paired_column) if primary.is_numeric else (paired_column, primary)
    rows = list(zip(id_column.texts, name_column.texts, strict=True))
    pairs = [pair for pair, _ in reversed(Counter(rows).most_common()) if all(pair)]
    id_texts_by_key = {fold_class_name(name): id_text for id_text, name in pairs}
    texts = [
        (id_text or id_texts_by_key.get(fold_class_name(name), name)) if primary_text or fills_gaps else ""
        for (id_text, name), primary_text in zip(rows, primary.texts, strict=True)
    ]
    return texts, {int(id_text): name for id_text, name in pairs if id_text.isdecimal()}
