"""Class colours that the user chose: parsing them, and matching them to classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PIL import ImageColor

from zoo.core.class_identity import ClassIdentity, fold_class_name, format_classes
from zoo.core.errors import ZooError

COMPONENTS_PATTERN = re.compile(r"[(\[]?(\d{1,3})[,;: ]+(\d{1,3})[,;: ]+(\d{1,3})([,;: ]+\d{1,3}(,[a-z]+:.*)?)?[)\]]?")
"""Red, green, blue and an optional alpha. QGIS appends the colour in floating point, as in ",rgb:1,0,0,1"."""
COLOUR_FORMS = "#1f78b4, 31,120,180 or a CSS name such as steelblue"


class ColourEntry(NamedTuple):
    """The colour of the class with an id, a name, or both."""

    id: int | None
    name: str
    colour: str
    """As "#rrggbb"."""


@dataclass(frozen=True)
class ColourTable:
    name: str
    """Identifies the table in messages."""
    entries: tuple[ColourEntry, ...]

    def match_classes(self, classes: Sequence[ClassIdentity]) -> dict[int, str]:
        """Returns the colours of `classes` by id. Raises if none has an entry, or if one has two colours.

        An entry selects the class with its name. If there is none, it selects the class with its id, unless both have
        a name and the class's id was generated.
        """
        class_keys = {fold_class_name(identity.name) for identity in classes}
        entries_by_name = defaultdict[str, list[ColourEntry]](list)
        entries_by_id = defaultdict[int | None, list[ColourEntry]](list)
        for entry in self.entries:
            key = fold_class_name(entry.name)
            (entries_by_name[key] if key in class_keys else entries_by_id[entry.id]).append(entry)
        colours = {}
        for identity in classes:
            matches = entries_by_name[fold_class_name(identity.name)] or [
                entry for entry in entries_by_id[identity.id] if not (identity.is_generated and entry.name)
            ]
            matches = [entry for entry in matches if entry.id == identity.id] or matches
            if len(choices := sorted({entry.colour for entry in matches})) > 1:
                raise ZooError(f"{self.name} gives {identity} several colours: {', '.join(choices)}. Keep one.")
            if choices:
                colours[identity.id] = choices[0]
        if not colours:
            raise ZooError(f"{self.name} has no colour for any class. List the classes: {format_classes(classes)}.")
        return colours


def parse_colour(text: str) -> str | None:
    """Returns the colour in `text` as "#rrggbb", or None if it is not one. Alpha is ignored."""
    if match := COMPONENTS_PATTERN.fullmatch(text):
        text = f"rgb({match[1]},{match[2]},{match[3]})"
    try:
        return f"#{bytes(ImageColor.getrgb(re.sub('(?i)^(0x)?(?=[0-9a-f]{6}$)', '#', text))[:3]).hex()}"
    except ValueError:
        return None


def select_class_colours(pairs: Iterable[tuple[int, str | None]]) -> Mapping[int, str]:
    """Returns the colours by class id from the (id, colour or None) pairs of a label file, if they form a legend.

    They do not if a class has two colours, or if they are a grey ramp of the ids. A colour that several classes share,
    such as the black of a palette's unset entries, is left out.
    """
    distinct_pairs = {(class_id, colour) for class_id, colour in pairs if colour and class_id >= 0}
    colours = dict(distinct_pairs)
    is_grey_ramp = all(colour == "#" + f"{class_id:02x}" * 3 for class_id, colour in colours.items())
    if len(colours) < len(distinct_pairs) or is_grey_ramp:
        return {}
    class_counts = Counter(colours.values())
    return {class_id: colour for class_id, colour in colours.items() if class_counts[colour] == 1}
