"""Resolving the user's source and target arguments, and merging several sources."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
)

from zoo.core.errors import ZooError
from zoo.core.images.folder import Folder
from zoo.core.io.images import normalise_class_name
from zoo.core.legend import Legend
from zoo.core.pixels.scene import Scene
from zoo.images.class_names import apply_renames, match_class_names
from zoo.images.dataset import ImageDataset, ImageDomain, open_folder, open_items
from zoo.models.arguments import ClassRenames
from zoo.models.datasets import load_registered_dataset


class LabelledImages(NamedTuple):
    images: ImageDataset
    labels: Tensor
    """(N,): class indices."""
    legend: Legend
    notes: list[str]


def check_labels_argument(images: Any, labels: Any) -> None:
    """`labels` is valid only as a CSV file beside a directory, or as a list or array beside `images` in memory."""
    if isinstance(images, str | PathLike | Folder):
        is_valid = _get_table_path(labels) is not None
    else:
        is_valid = images is not None and (isinstance(labels, list | tuple) or getattr(labels, "ndim", 0) > 0)
    if labels is not None and not is_valid:
        raise ZooError(
            "Images take their labels from their class directories, from one CSV file with the columns path and "
            "label, or from their Dataset. Leave `labels` out, unless it is such a file, or it and the target are "
            "both arrays or lists. A source in memory is a list of (image, label) pairs."
        )


def open_domain(data: Any, labels: Any = None, read_labels: bool = True, is_source: bool = False) -> ImageDomain:
    """Opens a dataset's name, a path, a `Folder`, a Dataset, a DataLoader, or images in memory."""
    check_labels_argument(data, labels)
    if isinstance(data, Scene):
        raise ZooError(
            "zoo.Scene is for cubes, and this model classifies images. Give a directory or a zoo.Folder, or map a "
            "large raster with --chip-size (chip_size=...)."
        )
    data = load_registered_dataset(data, Folder, is_local_path=isinstance(data, str) and Path(data).is_dir()) or data
    if isinstance(data, str | PathLike | Folder):
        folder = data if isinstance(data, Folder) else Folder(data)
        return open_folder(replace(folder, labels=_get_table_path(labels) or folder.labels), read_labels, is_source)
    items = _get_loader_items(data) if isinstance(data, DataLoader) else data
    if isinstance(items, IterableDataset):
        items = [item for item in items]  # noqa: C416  `list` would call `__len__`, which it need not support.
    if not hasattr(items, "__getitem__") and not hasattr(items, "convert"):
        raise ZooError(f"Images cannot be a {type(data).__name__}. Give a directory, an image, or a torch Dataset.")
    is_single_image = isinstance(items, Mapping) or not hasattr(items, "__len__") or getattr(items, "ndim", 4) < 4
    return open_items([items] if is_single_image else items, read_labels, labels)


def merge_sources(
    sources: Sequence[ImageDomain], renames: ClassRenames, pretrained_names: Sequence[str]
) -> LabelledImages:
    """Concatenates the labelled images of `sources`. If their classes match `pretrained_names`, they take those."""
    legend_names: list[str] = []
    image_classes: list[str | None] = []
    notes: list[str] = []
    for source in sources:
        if source.class_names is None:
            problem = (
                f"The source {source.name} has no labels. Put each class in a directory of its own, or give a CSV "
                "file with the columns path and label as --source-labels (Folder.labels)."
            )
            raise ZooError(" ".join([problem, *source.notes]))
        names = apply_renames(source.class_names, renames)
        present = {name for name in names if name is not None}
        matches = match_class_names(present, legend_names)
        for name in sorted(present - matches.keys()):
            key = normalise_class_name(name)
            matches[name] = next((known for known in legend_names if normalise_class_name(known) == key), name)
            legend_names += [name] if matches[name] == name else []
        for match in sorted(set(matches.values())):
            if len(merged := sorted(name for name in present if matches[name] == match)) > 1:
                notes.append(f"These classes of {source.name} are taken as one: {', '.join(merged)}.")
        image_classes += [None if name is None else matches[name] for name in names]
    to_pretrained = match_class_names(legend_names, pretrained_names)
    if len(legend_names) == len(pretrained_names) == len(set(to_pretrained.values())):
        legend_names = list(pretrained_names)
        image_classes = [None if name is None else to_pretrained[name] for name in image_classes]
    legend_names.sort()
    legend = Legend.from_labels(np.arange(1, len(legend_names) + 1), dict(enumerate(legend_names, 1)), "the source")
    class_indices = {name: index for index, name in enumerate(legend_names)}
    labelled = [index for index, name in enumerate(image_classes) if name is not None]
    labels = torch.tensor([class_indices[name] for name in image_classes if name is not None])
    images = ImageDataset.concatenate([source.images for source in sources]).select(labelled)
    return LabelledImages(images, labels, legend, notes)


def _get_table_path(labels: Any) -> Path | None:
    """Returns the CSV file that `labels` is, alone or in a list as the command line passes it."""
    location = labels[0] if isinstance(labels, list | tuple) and len(labels) == 1 else labels
    return Path(location) if isinstance(location, str | PathLike) and Path(location).suffix.lower() == ".csv" else None


def _get_loader_items(loader: DataLoader[Any]) -> Any:
    """Returns only the items that `loader` samples, because the others may be the user's held-out images."""
    dataset: Any = loader.dataset
    if isinstance(dataset, IterableDataset):
        return dataset
    sampler: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    sampler = sampler.sampler if isinstance(sampler, BatchSampler) else sampler
    if isinstance(sampler, SequentialSampler | RandomSampler) and len(sampler.data_source) == len(dataset):
        return dataset
    indices = sampler.indices if isinstance(sampler, SubsetRandomSampler) else sampler
    if isinstance(indices, Sequence | np.ndarray | Tensor) and np.ndim(indices) == 1:
        return Subset(dataset, [int(index) for index in indices])
    raise ZooError(
        f"It is not clear which images the DataLoader's sampler ({type(sampler).__name__}) leaves out. "
        "Give its dataset instead, or torch.utils.data.Subset(dataset, indices) for some of it."
    )
