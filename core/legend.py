"""The classes of a model: the user's ids and names, in the order of the network's outputs."""

import colorsys
import logging
from collections.abc import Collection, Mapping
from itertools import count, pairwise
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from zoo.core import limits
from zoo.core.class_identity import ClassIdentity, format_classes, list_classes, match_class
from zoo.core.colours import ColourTable
from zoo.core.config import Config
from zoo.core.errors import ZooError

PALETTE = """e6194b 3cb44b ffe119 4363d8 f58231 911eb4 42d4f4 f032e6 bfef45 fabed4
469990 dcbeff 9a6324 fffac8 800000 aaffc3 808000 ffd8b1 000075 a9a9a9""".split()  # noqa: SIM905

HexColour = Annotated[str, Field(pattern=r"^#[0-9a-f]{6}$")]

log = logging.getLogger(__name__)


class Legend(Config):
    """The id and name of each class. A class's index in both tuples is its index in the network's output."""

    ids: Annotated[
        tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], Field(min_length=2, max_length=limits.MAX_CLASSES)
    ]
    names: tuple[str, ...]
    generated_ids: tuple[int, ...] | None = Field(None, exclude_if=lambda value: value is None)
    """The ids that were generated from names. None if that was not recorded, as in a format-1 checkpoint."""
    custom_colours: tuple[HexColour | None, ...] | None = Field(None, exclude_if=lambda value: value is None)
    """The colour that the user chose for each class, as "#rrggbb", or None for a default colour."""

    @model_validator(mode="after")
    def _check_ids_and_names(self) -> Self:
        if len(self.names) != len(self.ids) or list(self.ids) != sorted(set(self.ids)):
            raise ValueError("ids must be strictly increasing, and names must have one entry per id")
        if self.custom_colours is not None and len(self.custom_colours) != len(self.ids):
            raise ValueError("custom_colours must have one entry per id")
        return self

    @classmethod
    def from_labels(
        cls,
        ids: NDArray[np.int64],
        names: Mapping[int, str],
        description: str,
        generated_ids: Collection[int] | None = None,
        colours: Mapping[int, str] | None = None,
    ) -> Self:
        """Returns the legend of the classes in `ids`. A class that is missing from `names` is named by its id.

        `description` identifies the labels in error messages.
        """
        class_ids = tuple(np.unique(ids).tolist())
        limits.check_limit(
            len(class_ids), limits.MAX_CLASSES, f"Classes in {description}", "Check that these are class labels."
        )
        if len(class_ids) < 2:
            problem = "only one class" if class_ids else "no labels"
            raise ZooError(f"Found {problem} in {description}. Label at least two classes.")
        custom_colours = tuple(map((colours or {}).get, class_ids))
        return cls(
            ids=class_ids,
            names=tuple(names.get(class_id, str(class_id)) for class_id in class_ids),
            generated_ids=None if generated_ids is None else tuple(sorted(set(class_ids) & set(generated_ids))),
            custom_colours=custom_colours if any(custom_colours) else None,
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def nodata_id(self) -> int:
        """A map's value for a pixel without a class: 0 or, if 0 is a class, the maximum of the ids' integer type."""
        return 0 if self.ids[0] else int(np.iinfo(np.min_scalar_type(self.ids[-1] + 1)).max)

    @property
    def has_names(self) -> bool:
        """Whether any class has a name other than its id."""
        return self.names != tuple(map(str, self.ids))

    @property
    def classes(self) -> list[ClassIdentity]:
        """The identity of each class."""
        names = dict(zip(self.ids, self.names, strict=True))
        generated_ids = _infer_generated_ids(names) if self.generated_ids is None else self.generated_ids
        return list_classes(self.ids, names, generated_ids)

    def has_same_classes(self, other: "Legend") -> bool:
        """Returns whether each class of `other` is certainly the class at the same index of this legend."""
        classes = self.classes
        return [match_class(identity, classes) for identity in other.classes] == classes

    def to_class_indices(
        self, ids: NDArray[np.int64], names: Mapping[int, str], generated_ids: Collection[int] = ()
    ) -> NDArray[np.int64]:
        """Returns the class index of each label in `ids`. Raises if any class has no certain match.

        `names` and `generated_ids` are those of the labels, whose file may number the same classes differently.
        """
        label_ids, inverse = np.unique(ids, return_inverse=True)
        classes, label_classes = self.classes, list_classes(label_ids.tolist(), names, generated_ids)
        matches = {identity: match_class(identity, classes) for identity in label_classes}
        if unmatched := [identity for identity, match in matches.items() if match is None]:
            raise create_mismatch_error(unmatched, classes)
        return np.array([classes.index(match) for match in matches.values() if match], np.int64)[inverse]

    @property
    def hex_colours(self) -> list[str]:
        """The colour of each class, as "#rrggbb"."""
        custom_colours = self.custom_colours or (None,) * len(self)
        defaults = (colour for colour in map(_get_default_colour, count()) if colour not in custom_colours)
        return [custom or default for custom, default in zip(custom_colours, defaults, strict=False)]

    @property
    def colours(self) -> NDArray[np.uint8]:
        """The RGB colour of each class, (classes, 3)."""
        return np.array([list(bytes.fromhex(colour[1:])) for colour in self.hex_colours], np.uint8)

    def recolour(self, table: ColourTable) -> Self:
        """Returns this legend with the colours of `table`, and logs the classes that it lacks."""
        colours = table.match_classes(self.classes)
        if other_classes := [identity for identity in self.classes if identity.id not in colours]:
            log.warning("Classes without a colour in %s: %s.", table.name, format_classes(other_classes))
        custom_colours = tuple(map(colours.get, self.ids, self.custom_colours or (None,) * len(self)))
        return self.model_copy(update={"custom_colours": custom_colours})


def _get_default_colour(index: int) -> str:
    if index < len(PALETTE):
        return f"#{PALETTE[index]}"
    # Stepping the hue by the golden ratio keeps any number of colours well separated.
    components = colorsys.hsv_to_rgb(index * 0.618 % 1, 0.5 + index % 2 * 0.4, 255 - index % 3 * 50)
    return f"#{bytes(map(int, components)).hex()}"


def _infer_generated_ids(names: Mapping[int, str]) -> set[int]:
    """Returns the ids of a format-1 legend that may have been generated. `names` is in increasing order of id.

    Generated ids count from 1 in the sorted order of the names, and each further label file appends its own sorted
    names. So ids are the user's if they are sparse, or if their names form more than three sorted sequences.
    """
    named_ids = [class_id for class_id, name in names.items() if name != str(class_id)]
    descent_count = sum(names[first] > names[second] for first, second in pairwise(named_ids))
    may_be_generated = max(names) <= 2 * len(names) and descent_count < 3
    return {class_id for class_id in named_ids if may_be_generated or names[class_id].isdecimal()}


def create_mismatch_error(unmatched: list[ClassIdentity], classes: list[ClassIdentity]) -> ZooError:
    first = unmatched[0]
    if not first.has_name and any(identity.user_id is None for identity in classes):
        problem = "The model's classes are known by name, and these ids in the labels have no name"
    elif first.user_id is None and not all(identity.has_name for identity in classes):
        problem = "The model's classes are known by id, and these names in the labels have no id"
    else:
        problem = "The labels have classes that the model does not"
    return ZooError(
        f"{problem}: {format_classes(unmatched)}. The model's classes are: {format_classes(classes)}. "
        f'Match each with --class-map "{first.name}=CLASS" (class_map=...), or leave it out with '
        f'--class-map "{first.name}=".'
    )
