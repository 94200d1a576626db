"""Listing an image collection whose classes come from split directories or from tables of labels."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from zoo.core.errors import ZooError
from zoo.core.io.image_labels import (
    LabelRow,
    UnusableTableError,
    is_prediction_table,
    match_label_rows,
    read_label_rows,
)
from zoo.core.io.images import ImageListing, list_images, resolve_class_names
from zoo.core.io.location import wrap_read_errors

SPLIT_PATTERN = re.compile(
    r"(?:(?:seg|images?|data)[ _-])?(?:(?P<train>train(?:ing)?)|(?P<validation>val|valid|validation|dev|eval)"
    r"|(?P<test>test(?:ing)?))(?:[ _-]?(?:set|split|data|images?|labels|\d{4}))?"
)
TABLE_STEMS = ("labels", "metadata")
"""With the split names, the tables that are read without being passed."""


def list_collection(
    location: str | os.PathLike[str],
    class_map: Mapping[str, str] | None = None,
    table: str | os.PathLike[str] | None = None,
    detect_tables: bool = True,
) -> ImageListing:
    """Returns the images of a directory, an image or a CSV file, with their classes and splits.

    `table` is a CSV file that labels the images. Without it, `detect_tables` looks for such files in the directory.
    `class_map` renames classes, and excludes the images of the classes that it omits.
    """
    path = Path(location).expanduser().absolute()
    if path.suffix.lower() == ".csv" and not path.is_dir():
        listing = _list_table_images(path)
    elif not (os.fspath(location) and path.is_dir()):
        listing = list_images(location, class_map)
    else:
        with wrap_read_errors(path, "a directory"):
            split_directories = [entry for entry in sorted(path.iterdir()) if _parse_split(entry.name)]
            split_directories = list(filter(Path.is_dir, split_directories))
            tables = list(_find_tables([path, *split_directories])) if detect_tables and table is None else []
        if not (split_directories or tables or table):
            return list_images(location, class_map)
        listing = _read_split_directories(list_images(location), bool(tables or table), bool(class_map))
        listing = _apply_detected_tables(listing, tables)
    if table is not None:
        table_path = Path(table).expanduser()
        listing = _apply_rows(listing, match_label_rows(read_label_rows(table_path), listing.paths, table_path))
    return _select_classes(listing, class_map) if class_map and listing.classes else listing


def select_training_images(listing: ImageListing) -> ImageListing:
    """Returns the training split, or else the images of no split, or else all images."""
    for training_split in ("train", None):
        if indices := [index for index, split in enumerate(listing.splits or ()) if split == training_split]:
            return listing.select(indices)
    return listing


def _parse_split(name: str) -> str | None:
    """Returns "train", "validation" or "test" for the name of a directory, of a table or in a split column."""
    match = SPLIT_PATTERN.fullmatch(unicodedata.normalize("NFKC", name).casefold().removesuffix("."))
    return match.lastgroup if match else None


def _read_split_directories(listing: ImageListing, has_tables: bool, has_class_map: bool) -> ImageListing:
    """Takes the classes from the level below the top-level directories, if those are splits."""
    directories = [path.relative_to(listing.root).parts[:-1] for path in listing.paths]
    splits = [_parse_split(parts[0]) if parts else None for parts in directories]
    has_class_level = any(split and len(parts) > 1 for split, parts in zip(splits, directories, strict=True))
    # A single directory named "train" among others is a class.
    if len(set(splits) - {None}) < 2 and not (all(splits) and has_class_level):
        return listing
    # Splits without subdirectories or tables would have no labels, so beside other classes they are classes too.
    has_other_directories = any(parts and not split for split, parts in zip(splits, directories, strict=True))
    if not (has_class_level or has_tables) and (has_other_directories or has_class_map):
        return listing
    classes = [
        next((name for name in parts if _parse_split(name) != split and name.casefold() != "images"), None)
        if split
        else None
        for split, parts in zip(splits, directories, strict=True)
    ]
    return replace(listing, classes=classes if any(classes) else None, splits=splits, notes=listing.skip_notes)


def _find_tables(directories: Sequence[Path]) -> Iterator[Path]:
    for directory in directories:
        for path in sorted(directory.glob("*.csv", case_sensitive=False)):
            if path.stem.casefold() in TABLE_STEMS or _parse_split(path.stem):
                yield path


def _apply_detected_tables(listing: ImageListing, tables: Sequence[Path]) -> ImageListing:
    """Class directories keep their names unless the tables divide one of them into several classes."""
    has_class_directories = len(set(listing.classes or ()) - {None}) > 1
    rows: dict[int, LabelRow] = {}
    notes = []
    for table in tables:
        try:
            rows |= _match_detected_table(listing, table)
            notes.append(f"Labels were read from {table}.")
        except ZooError as error:
            if not (has_class_directories or isinstance(error, UnusableTableError)):
                raise
            notes.append(f"{table} was not used. {error}")
    listing = replace(listing, notes=(*listing.notes, *notes))
    if not rows:
        return listing
    labelled = _apply_rows(listing, rows)
    if not (has_class_directories and listing.classes):
        return labelled
    pairs = {(listing.classes[index], row.label) for index, row in rows.items() if row.label}
    if max(Counter(directory for directory, _ in pairs).values(), default=0) > 1:
        return labelled
    return replace(listing, splits=labelled.splits)


def _match_detected_table(listing: ImageListing, table: Path) -> dict[int, LabelRow]:
    """A table that is named after a split, or is in its directory, lists only that split's images."""
    if is_prediction_table(table):
        raise UnusableTableError("It holds a model's predictions. To use them as labels, remove its column confidence.")
    split = _parse_split(table.stem) or (None if table.parent == listing.root else _parse_split(table.parent.name))
    indices = [index for index, name in enumerate(listing.splits or ()) if split and name == split]
    indices = indices or list(range(len(listing.paths)))
    matches = match_label_rows(read_label_rows(table), [listing.paths[index] for index in indices], table)
    return {indices[index]: row._replace(split=row.split or split) for index, row in matches.items()}


def _list_table_images(table: Path) -> ImageListing:
    """Returns the images that `table` lists. Paths that are not complete are searched for under its directory."""
    rows = read_label_rows(table)
    if not rows:
        raise ZooError(f"{table} lists no images. Add a line with the path and the label of each.")
    for directory in (table.parent, Path.cwd()):
        paths = sorted({directory / row.path.replace("\\", "/") for row in rows})
        if all(map(os.path.isfile, paths)):
            break
    else:
        paths = list_images(table.parent).paths
    matches = match_label_rows(rows, paths, table)
    listing = _apply_rows(ImageListing(table.parent, paths, None), matches)
    return replace(listing.select(sorted(matches)), notes=())


def _apply_rows(listing: ImageListing, rows: Mapping[int, LabelRow]) -> ImageListing:
    """Returns `listing` with the labels and splits of `rows`, which are given by image index."""
    classes: list[str | None] = [None] * len(listing.paths)
    splits = list(listing.splits or classes)
    for index, row in rows.items():
        classes[index], splits[index] = row.label, _parse_split(row.split or "") or splits[index]
    notes = listing.skip_notes
    if any(classes) and (unlabelled_count := classes.count(None)):
        notes += (f"Images of {listing.root.name} without a label in the table: {unlabelled_count:,}.",)
    return ImageListing(listing.root, listing.paths, classes if any(classes) else None, notes, splits)


def _select_classes(listing: ImageListing, class_map: Mapping[str, str]) -> ImageListing:
    new_names = resolve_class_names(sorted(set(filter(None, listing.classes or ()))), class_map, listing.root)
    classes = [new_names.get(name or "") for name in listing.classes or ()]
    return replace(listing, classes=classes).select([index for index, name in enumerate(classes) if name])
