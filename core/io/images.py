"""Listing aerial image files with their classes."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from zoo.core.errors import ZooError, make_unknown_name_error
from zoo.core.io.location import is_hidden, wrap_read_errors

SUPPORTED_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff"}
UNSUPPORTED_SUFFIXES = {".bmp", ".gif", ".webp", ".jp2", ".heic", ".avif"}
TOP_LEVEL_NOTE_PREFIX = "The subdirectories of"


@dataclass(frozen=True)
class ImageListing:
    root: Path
    paths: list[Path]
    """Absolute and sorted."""
    classes: Sequence[str | None] | None
    """Each image's class name, or None if no image has one."""
    notes: tuple[str, ...] = ()
    """Sentences for the report on which files were skipped, and why."""
    splits: Sequence[str | None] | None = None
    """Each image's split: "train", "validation" or "test"."""

    @property
    def skip_notes(self) -> tuple[str, ...]:
        """The `notes` that also hold if the subdirectories are not the classes."""
        return tuple(note for note in self.notes if not note.startswith(TOP_LEVEL_NOTE_PREFIX))

    def select(self, indices: Sequence[int]) -> "ImageListing":
        classes, splits = (values and [values[index] for index in indices] for values in (self.classes, self.splits))
        return ImageListing(self.root, [self.paths[index] for index in indices], classes, self.notes, splits)


def normalise_class_name(name: str) -> str:
    """Returns `name` case-folded and without whitespace or punctuation, except punctuation within a number."""
    case_folded = unicodedata.normalize("NFKC", name).casefold()
    unspaced = "".join(character for character in case_folded if unicodedata.category(character)[0] not in "CZ")
    numeric_indices = {match.start() for match in re.finditer(r"^-(?=\d)|(?<=\d)\D(?=\d)", unspaced)}
    normalised = "".join(
        character
        for index, character in enumerate(unspaced)
        if index in numeric_indices or unicodedata.category(character)[0] != "P"
    )
    return normalised or case_folded


def list_images(location: str | os.PathLike[str], class_map: Mapping[str, str] | None = None) -> ImageListing:
    """Returns the images under the directory `location`, recursively, or the single image at `location`.

    `class_map` maps subdirectory names to class names. If it is not empty, only those subdirectories are listed.
    """
    root = Path(location).expanduser().absolute()
    with wrap_read_errors(root, "a directory"):
        if not os.fspath(location) or not root.exists():
            raise ZooError(f"There is no directory or image {os.fspath(location)!r}. Check the path.")
        if root.is_file():
            if root.suffix.lower() not in SUPPORTED_SUFFIXES:
                raise ZooError(f"{root} is not a JPEG, PNG or TIFF image. Pass such an image, or a directory of them.")
            return ImageListing(root.parent, [root], None)
        entries = _list_visible_entries(root)
        class_by_directory = resolve_class_names([entry.name for entry in entries if entry.is_dir()], class_map, root)
        files_by_directory = {name: list(_walk_files(root / name, (root.resolve(),))) for name in class_by_directory}
        top_level_files = [] if class_map else [entry for entry in entries if not entry.is_dir()]

    class_by_image = {
        path: class_by_directory[name]
        for name, paths in files_by_directory.items()
        for path in paths
        if _is_supported_image(path)
    }
    top_level_images = list(filter(_is_supported_image, top_level_files))
    all_files = sum(files_by_directory.values(), top_level_files)
    notes = []
    if unsupported := [path for path in all_files if path.suffix.lower() in UNSUPPORTED_SUFFIXES]:
        notes.append(
            f"Skipped images that are not JPEG, PNG or TIFF: {len(unsupported):,}, such as {unsupported[0].name}."
        )
    if not class_by_image and not top_level_images:
        raise ZooError(" ".join([f"{root} holds no JPEG, PNG or TIFF images.", *notes, "Check the path."]))
    empty_directories = [name for name, paths in files_by_directory.items() if not any(map(_is_supported_image, paths))]
    if class_by_image and empty_directories:
        notes.append(f"Skipped directories without images: {', '.join(empty_directories)}.")
    if class_by_image and top_level_images:
        notes.append(
            f"{TOP_LEVEL_NOTE_PREFIX} {root} are not used as classes, because images such as "
            f"{top_level_images[0].name} are outside them. Move those images if the subdirectories are classes."
        )
    image_paths = sorted([*top_level_images, *class_by_image], key=lambda path: path.parts)
    return ImageListing(root, image_paths, None if top_level_images else list(class_by_image.values()), tuple(notes))


def _list_visible_entries(directory: Path) -> list[Path]:
    return [directory / name for name in sorted(entry.name for entry in directory.iterdir()) if not is_hidden(name)]


def _walk_files(directory: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    """Yields the files under `directory`. Follows symbolic links, except those that resolve to one of `ancestors`."""
    if (resolved_path := directory.resolve()) not in ancestors:
        for entry in _list_visible_entries(directory):
            yield from _walk_files(entry, (*ancestors, resolved_path)) if entry.is_dir() else [entry]


def _is_supported_image(path: Path) -> bool:
    return path.suffix.lower() in SUPPORTED_SUFFIXES


def resolve_class_names(directory_names: list[str], class_map: Mapping[str, str] | None, root: Path) -> dict[str, str]:
    """Returns directory name → class name, for the `directory_names` that `class_map` selects."""
    if not class_map:
        return {name: name for name in directory_names}
    normalised_names = set(map(normalise_class_name, directory_names))
    for name in class_map:
        if normalise_class_name(name) not in normalised_names:
            raise make_unknown_name_error(f"class directory in {root}:", name, directory_names)
    normalised_map = {normalise_class_name(name): class_name for name, class_name in class_map.items()}
    return {
        name: class_map.get(name, normalised_map[normalise_class_name(name)])
        for name in directory_names
        if normalise_class_name(name) in normalised_map
    }
