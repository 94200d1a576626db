"""The only module that decides which labels of images may be scored."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from zoo.cards.checkpoint import Checkpoint
from zoo.cards.config import RunRecord
from zoo.cards.files import SPLIT_FILE
from zoo.cards.split_file import ImageSplitFile
from zoo.core.errors import ZooError
from zoo.core.io.images import normalise_class_name
from zoo.core.legend import Legend
from zoo.core.raster.cube import IntArray
from zoo.images.class_names import apply_renames, match_class_names
from zoo.images.dataset import ImageDomain
from zoo.models.arguments import ClassRenames

UNSCORED = -1
UNKNOWN_SPLIT_NOTE = (
    f"The checkpoint came without its {SPLIT_FILE}, so it is unknown whether it was trained on these images. "
    "If it was, the score is too high."
)


class GroundTruth(NamedTuple):
    class_indices: IntArray | None
    """(N,), with `UNSCORED` for an image that may not be scored. None if no image may be."""
    notes: list[str]


def read_ground_truth(domain: ImageDomain, legend: Legend, renames: ClassRenames) -> GroundTruth:
    """Matches the class names of `domain` to `legend`. Raises if only some of them match."""
    if domain.class_names is None:
        return GroundTruth(None, [])
    names = apply_renames(domain.class_names, renames)
    present = {name for name in names if name is not None}
    matches = match_class_names(present, legend.names)
    unmatched = sorted(present - matches.keys())
    mismatch = (
        f"These classes of {domain.name} are not the model's: {', '.join(unmatched)}. Its classes are: "
        f'{", ".join(legend.names)}. Match each with --class-map "FOLDER=CLASS" (class_map=...), '
        'or leave it unscored with "FOLDER=".'
    )
    if not matches:  # The directories are then probably dates or locations.
        return GroundTruth(None, [f"Nothing is scored. {mismatch}"] if unmatched else [])
    if unmatched:
        raise ZooError(mismatch)
    class_indices = {name: legend.names.index(match) for name, match in matches.items()}
    synonyms = [
        f"{name} as {match}"
        for name, match in matches.items()
        if normalise_class_name(name) != normalise_class_name(match)
    ]
    truth = np.array([UNSCORED if name is None else class_indices[name] for name in names])
    return GroundTruth(truth, [f"Scoring takes {', and '.join(synonyms)}."] if synonyms else [])


@dataclass(frozen=True)
class Holdout:
    """The images that a model has trained on, identified by their content."""

    split_file: ImageSplitFile
    run: RunRecord | None

    @classmethod
    def read(cls, checkpoint: Checkpoint | None) -> Self:
        if checkpoint is None:
            return cls(ImageSplitFile(), None)
        return cls(ImageSplitFile.read(checkpoint.directory) or ImageSplitFile(complete=False), checkpoint.config.run)

    def add_run(self, run: RunRecord, digests: Iterable[bytes]) -> Self:
        """Returns the holdout after `run`, which trained on the images with `digests`."""
        images = tuple(sorted({*self.split_file.images, *map(_shorten_digest, digests)}))
        return type(self)(self.split_file.model_copy(update={"images": images}), run)

    def find_trained(self, digests: list[bytes]) -> list[bool]:
        """Returns whether each image has trained with a label."""
        trained = set(self.split_file.images)
        return [_shorten_digest(digest) in trained for digest in digests]

    def exclude_trained(self, domain_name: str, class_indices: IntArray | None, digests: list[bytes]) -> GroundTruth:
        """Returns `class_indices` without the images that trained."""
        if class_indices is None:
            return GroundTruth(None, [])
        held_out = np.where(self.find_trained(digests), UNSCORED, class_indices)
        if (held_out == UNSCORED).all():
            note = f"Nothing is scored, as the model was trained on every labelled image of {domain_name}. Give others."
            return GroundTruth(None, [note])
        notes = []
        if excluded_count := np.count_nonzero(held_out != class_indices):
            notes.append(f"Images of {domain_name} that the model was trained on, left unscored: {excluded_count:,}.")
        if not self.split_file.complete:
            notes.append(UNKNOWN_SPLIT_NOTE)
        if self.run and any(data.role == "source" and data.name == domain_name for data in self.run.data):
            notes.append(f"The model was trained on {domain_name}. Copies in another format are scored as if new.")
        return GroundTruth(held_out, notes)


def _shorten_digest(digest: bytes) -> str:
    return digest[:8].hex()
