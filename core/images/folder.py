"""The user's description of an image dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike


@dataclass(frozen=True)
class Folder:
    """A directory of images, either unlabelled, with one subdirectory per class, or with a table of labels."""

    path: str | PathLike[str]
    """The directory, or a CSV file with the columns path and label."""
    classes: Mapping[str, str] | None = None
    """Maps subdirectory names to class names, many to one. If it is given, other subdirectories are ignored."""
    name: str | None = None
    """The dataset's name in reports and model cards. It defaults to the directory's name."""
    credit: str | None = None
    """The data's authors and licence, for the model card."""
    labels: str | PathLike[str] | None = None
    """A CSV file with the columns path and label, which replaces the class directories."""
    bands: Sequence[int | str] | None = None
    """The bands to use, by number from 1, by name, or by wavelength as in "842nm". It defaults to all."""
