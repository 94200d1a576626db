"""One interface for images in files, in memory or in a torch Dataset. Their labels are stored separately."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Self

from PIL import Image
from torch import Tensor

from zoo.core import limits
from zoo.core.errors import ZooError
from zoo.core.images.chip import Chip, is_mask_band
from zoo.core.images.folder import Folder
from zoo.core.io.collection import list_collection, select_training_images
from zoo.core.io.image_decoding import is_plain_image, read_image
from zoo.core.io.location import wrap_read_errors
from zoo.core.pixels.scene import parse_band_list
from zoo.images.arrays import convert_to_rgb, create_chip, has_8_bit_range, is_plain_array, to_band_array


class LoadedImage(NamedTuple):
    digest: bytes
    """The SHA-256 of the image's content."""
    decode: Callable[[], Image.Image]
    """Deferred, because a cached image needs no decoding."""
    read_chip: Callable[[], Chip] | None = None
    """Returns the stored bands and values. None for a plain image, of which `decode` loses nothing."""
    read_channels: Callable[[], Tensor] | None = None
    """Returns a model's input channels (C, H, W) in [0, 1], if the image was converted for that model."""
    conversion_digest: bytes | None = None
    """For a converted image, the SHA-256 of `digest` and the conversion's settings."""

    @property
    def is_plain(self) -> bool:
        return self.read_chip is None

    @property
    def cache_key(self) -> bytes:
        return self.conversion_digest or self.digest

    def load_chip(self) -> Chip:
        return self.read_chip() if self.read_chip else create_chip(to_band_array(self.decode()))


@dataclass(frozen=True)
class ImageDataset:
    names: Sequence[str]
    """Each image's path as the user would write it, or else its index."""
    load: Callable[[int], LoadedImage]

    def __len__(self) -> int:
        return len(self.names)

    def select(self, indices: Sequence[int]) -> Self:
        return type(self)([self.names[index] for index in indices], lambda index: self.load(indices[index]))

    @classmethod
    def concatenate(cls, datasets: Sequence["ImageDataset"]) -> Self:
        entries = [(dataset, index) for dataset in datasets for index in range(len(dataset))]
        return cls([dataset.names[index] for dataset, index in entries], lambda i: entries[i][0].load(entries[i][1]))


@dataclass(frozen=True, eq=False)
class ImageDomain:
    """A source or a target."""

    name: str
    images: ImageDataset
    class_names: Sequence[str | None] | None
    """Each image's class name, or None if no image has one."""
    notes: tuple[str, ...] = ()
    folder: Folder | None = None
    band_selection: Sequence[int | str] = ()
    """The bands that the user listed, if any."""


def open_folder(folder: Folder, read_labels: bool = True, is_source: bool = False) -> ImageDomain:
    """A source has only the images that may train: the training split, if the collection has one."""
    listing, path = list_collection(folder.path, folder.classes, folder.labels, read_labels), Path(folder.path)
    is_file = path.expanduser().is_file()
    name, notes = folder.name or path.absolute().name, listing.notes
    image_count, listing = len(listing.paths), select_training_images(listing) if is_source else listing
    if held_out_count := image_count - len(listing.paths):
        notes += (f"Only the training split of {name} trains. Its other images are held out: {held_out_count:,}.",)
    _check_image_count(len(listing.paths))
    # A registered dataset is in a cache directory, so its images are named relative to that.
    prefix = Path() if folder.name else path.parent if is_file else path
    names = [
        str(prefix / image_path.relative_to(listing.root) if image_path.is_relative_to(listing.root) else image_path)
        for image_path in listing.paths
    ]
    images = ImageDataset(names, lambda index: load_image(listing.paths[index]))
    return ImageDomain(
        name,
        images,
        listing.classes if any(listing.classes or ()) else None,
        notes,
        folder,
        parse_band_list(folder.bands),
    )


def open_items(items: Any, read_labels: bool, labels: Any = None) -> ImageDomain:
    """Each item is an image, (image, label) or {"image": …, "label": …}.

    The items' labels are read if `read_labels` is set. `labels` overrides them.
    """
    _check_image_count(len(items))
    are_paths = isinstance(items, list) and all(isinstance(item, str | os.PathLike) for item in items)
    read_lock = Lock()  # A Dataset need not be thread-safe.

    def load_item(index: int) -> LoadedImage:
        with read_lock:
            item = items[index]
        return load_image(_unpack_item(item)[0])

    images = ImageDataset(list(map(str, items if are_paths else range(len(items)))), load_item)
    class_names: list[str | None] = []
    if labels is not None:
        if len(labels) != len(items):
            raise ZooError(f"There are {len(items):,} images and {len(labels):,} labels. Give one for each.")
        class_names = [_get_class_name(label, items) for label in labels]
    elif read_labels and _unpack_item(items[0])[1] is not None:
        class_names = [_get_class_name(_unpack_item(items[index])[1], items) for index in range(len(items))]
    name, unlabelled_count = type(items).__name__, class_names.count(None)
    if unlabelled_count == len(class_names):
        return ImageDomain(name, images, None)
    note = f"Images of {name} with a negative label, taken as unlabelled: {unlabelled_count:,}."
    return ImageDomain(name, images, class_names, (note,) if unlabelled_count else ())


def _check_image_count(count: int) -> None:
    limits.check_limit(count, limits.MAX_IMAGES, "Images", "Fit to a sample of them, and predict the rest in parts.")
    if not count:
        raise ZooError("No images were given. Give a directory, or a dataset that is not empty.")


def _unpack_item(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        return item.get("image"), item.get("label")
    image, label, *_ = (*item, None) if isinstance(item, tuple | list) else (item, None)
    return image, label


def _get_class_name(label: Any, dataset: Any) -> str | None:
    if isinstance(label, str):
        return label
    try:
        if (index := int(label)) != label:
            raise ValueError(label)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise ZooError(f"A label must be one class name or integer; got {label!r}.") from None
    if index < 0:
        return None
    while not hasattr(dataset, "classes") and hasattr(dataset, "dataset"):  # A Subset has no `classes` of its own.
        dataset = dataset.dataset
    names = getattr(dataset, "classes", ())
    return str(names[index]) if index < len(names) else str(index)


def load_image(image: Any) -> LoadedImage:
    """Loads a path or an image in memory."""
    if isinstance(image, str | os.PathLike):
        return _load_file(Path(image).expanduser())
    values = to_band_array(image)
    is_plain = is_plain_array(values)
    if is_plain or (has_8_bit_range(values) and (len(values) < 4 or is_mask_band(values[3]))):
        rgb = convert_to_rgb(values)
        digest = hashlib.sha256(repr(rgb.size).encode() + rgb.tobytes()).digest()
        if is_plain:
            return LoadedImage(digest, lambda: rgb)
    else:
        digest = hashlib.sha256(f"{values.shape} {values.dtype}".encode() + values.tobytes()).digest()
    return LoadedImage(digest, lambda: convert_to_rgb(values), lambda: create_chip(values))


def _load_file(path: Path) -> LoadedImage:
    with wrap_read_errors(path, "an image"):
        limits.check_limit(path.stat().st_size, limits.MAX_IMAGE_BYTES, f"Bytes in {path}", "Cut it into tiles.")
        content = path.read_bytes()
        is_plain = is_plain_image(content)

    def read_bands() -> Chip:
        from zoo.core.images.chip_file import read_chip  # Importing rasterio is slow.

        return read_chip(path, content)

    return LoadedImage(
        hashlib.sha256(content).digest(), lambda: read_image(path, content), None if is_plain else read_bands
    )
