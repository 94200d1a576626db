"""The only module that decides which labels of a scene may be scored."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from zoo.cards.config import ModelConfig, SplitRecord
from zoo.cards.files import SPLIT_FILE
from zoo.cards.split_file import PixelSplitFile, SceneLocation, ScenePixels, SourceLocation
from zoo.core.errors import ZooError
from zoo.core.pixels.georeference import Georeference
from zoo.core.pixels.neighbours import group_near_labels
from zoo.core.pixels.splits import NO_MASKS, Split, SplitConfig, SplitMasks, assign_folds
from zoo.core.raster.cube import Cube, IntArray
from zoo.core.raster.labels import Labels
from zoo.pixels.statistics import SceneStatistics

FOLD_COUNT = 3
UNKNOWN_SPLIT_MESSAGE = (
    "The checkpoint was trained on this scene, and these labels do not tell on which pixels, so "
    f"no score could be trusted. Put its {SPLIT_FILE} beside it, or give the labels that it was fitted to."
)
UNKNOWN_PIXELS_MESSAGE = f"The model's training pixels are not known. Put its {SPLIT_FILE} beside it, or fit again."


@dataclass
class Holdout:
    """Everything that a model has trained on. A scene is identified by its fingerprint."""

    target_record: SplitRecord | None = None
    other_records: tuple[SplitRecord, ...] = ()
    """The splits of the source scenes, and those of the pretrained checkpoint."""
    positions: dict[str, Labels] = field(default_factory=dict)
    """The pixels behind the records' digests, as far as they are known. config.json stores only the digests."""
    location: SceneLocation | None = None
    georeference: Georeference | None = None
    source_locations: list[SourceLocation | None] = field(default_factory=list)

    @classmethod
    def read(cls, config: ModelConfig, directory: Path | None) -> Self:
        """Combines a checkpoint's `config` with the split.json in its `directory`, if there is one."""
        records = config.run.lessons if config.run else ()
        holdout = cls(records[0] if records else None, records[1:])
        if stored := PixelSplitFile.read(directory):
            holdout.location, holdout.georeference = stored.place, stored.ground
            holdout.source_locations = stored.sources
            for table in (stored.train, stored.set_aside, *(other.pixels for other in stored.others)):
                rows, cols, ids = np.array(table, np.int64).reshape(-1, 3).T
                holdout._add_positions(Labels(rows, cols, ids, np.arange(len(ids))))
        return holdout

    @property
    def records(self) -> tuple[SplitRecord, ...]:
        """In the order of config.json: the target's first."""
        return (self.target_record, *self.other_records) if self.target_record else self.other_records

    def is_target(self, fingerprint: str) -> bool:
        return self.target_record is not None and self.target_record.scene == fingerprint

    def has_scene_of_size(self, cube: Cube) -> bool:
        """If not, `cube` was not trained on, and its fingerprint need not be computed."""
        return any(record.size == cube.shape[:2] for record in self.records)

    def draw_split(
        self,
        statistics: SceneStatistics,
        labels: Labels,
        config: SplitConfig,
        seed: int,
        masks: SplitMasks = NO_MASKS,
        known_ids: Sequence[int] = (),
    ) -> tuple[Labels, SplitRecord]:
        """Returns the training labels that `config` draws from `labels`, and their record. Stores their positions."""
        split = config.split(labels, seed, masks, known_ids)
        train_digest, set_aside_digest = self._add_split(labels, split)
        return split.train, SplitRecord(
            **dict(config),
            scene=statistics.fingerprint,
            size=statistics.spectra.shape[:2],
            pixels=train_digest,
            set_aside=set_aside_digest,
            masks=masks.roles,
            seed=seed,
        )

    def find_target_pixels(self, fingerprint: str, labels: Labels | None) -> Labels | None:
        """Returns the target's training pixels, if the scene is the target and they are known."""
        record = self.target_record
        return self._find_pixels(record, labels) if record and record.scene == fingerprint else None

    def list_trained_pixels(self, fingerprint: str, labels: Labels | None) -> list[Labels]:
        """Returns the training pixels of every record of the scene. Raises if any is unknown."""
        return self._require_pixels(self.records, fingerprint, labels, UNKNOWN_PIXELS_MESSAGE)

    def select_test_labels(self, fingerprint: str, labels: Labels, cube: Cube) -> tuple[Labels, list[str]]:
        """Returns the `labels` of `cube` that may be scored, and notes on those that were excluded."""
        is_excluded = self._find_trained(self.records, fingerprint, labels)
        record = self.target_record
        if record and record.scene != fingerprint:
            return self._exclude_trained_locations(record, labels[~is_excluded], cube)
        if record and record.set_aside:
            if record.set_aside not in self.positions:
                raise ZooError(UNKNOWN_SPLIT_MESSAGE)
            is_excluded |= labels.is_among(self.positions[record.set_aside])
        return labels[~is_excluded], []

    def assign_validation_folds(self, labels: Labels, train: Labels) -> IntArray:
        """Returns the cross-validation fold of each of the target's `train` labels, or −1 if it may not be scored.

        A polygon, a connected patch or a cluster of points stays in one fold. No fold can withhold a label that a
        source or the pretrained checkpoint also trained on, so its group is not scored.
        """
        assert self.target_record is not None
        is_shared = self._find_trained(self.other_records, self.target_record.scene, labels)[labels.is_among(train)]
        groups = group_near_labels(train, self.target_record.size)
        folds = assign_folds(replace(train, groups=groups), FOLD_COUNT, self.target_record.seed)
        return np.where(np.isin(groups, groups[is_shared]), -1, folds)

    def create_split_file(self) -> PixelSplitFile | None:
        """Returns the content of split.json, or None if the target's training pixels are unknown."""
        if not self.target_record or self.target_record.pixels not in self.positions:
            return None
        target, *others = (
            ScenePixels(scene=record.scene, pixels=_to_table(self.positions[record.pixels]).tolist())
            for record in self.records
            if record.pixels in self.positions
        )
        set_aside = self.positions.get(self.target_record.set_aside or "")
        return PixelSplitFile(
            scene=target.scene,
            place=self.location,
            ground=self.georeference,
            train=target.pixels,
            set_aside=[] if set_aside is None else _to_table(set_aside).tolist(),
            others=others,
            sources=self.source_locations,
        )

    def _find_trained(self, records: tuple[SplitRecord, ...], fingerprint: str, labels: Labels) -> NDArray[np.bool_]:
        """Which of a scene's `labels` trained under `records`, or share a polygon with one that did."""
        is_trained = np.zeros(len(labels), bool)
        for pixels in self._require_pixels(records, fingerprint, labels, UNKNOWN_SPLIT_MESSAGE):
            is_trained |= labels.is_among(pixels)
        return np.isin(labels.groups, labels.groups[is_trained])

    def _require_pixels(
        self, records: tuple[SplitRecord, ...], fingerprint: str, labels: Labels | None, error_message: str
    ) -> list[Labels]:
        pixel_sets = [self._find_pixels(record, labels) for record in records if record.scene == fingerprint]
        if None in pixel_sets:
            raise ZooError(error_message)
        return [pixels for pixels in pixel_sets if pixels is not None]

    def _find_pixels(self, record: SplitRecord, labels: Labels | None) -> Labels | None:
        """Returns the record's training pixels if they are stored, or if its split of `labels` reproduces them."""
        if record.pixels not in self.positions and labels is not None and len(labels):
            self._add_split(labels, record.split(labels, record.seed))
        return self.positions.get(record.pixels)

    def _exclude_trained_locations(self, record: SplitRecord, labels: Labels, cube: Cube) -> tuple[Labels, list[str]]:
        """For another scene. If every label overlaps a training pixel, it is another date of the same points."""
        if self.georeference is None or record.pixels not in self.positions:
            return labels, []
        overlaps = self.georeference.find_overlapping(self.positions[record.pixels], labels, cube)
        if not overlaps.any():
            return labels, []
        if overlaps.all():
            return labels, [
                "Every label lies where a training pixel lay. The score shows how the model transfers to this image "
                "at those locations only."
            ]
        return labels[~overlaps], [f"Left out {overlaps.sum():,} labels that lie where training pixels lay."]

    def _add_split(self, labels: Labels, split: Split) -> tuple[str, str | None]:
        """Also stores the labels on neither side, because a raster of the same labels has no polygons to exclude."""
        set_aside = labels[~labels.is_among(split.test) & ~labels.is_among(split.train)]
        return self._add_positions(split.train), self._add_positions(set_aside) if len(set_aside) else None

    def _add_positions(self, labels: Labels) -> str:
        digest = hashlib.sha256(_to_table(labels).astype("<i8").tobytes()).hexdigest()
        self.positions[digest] = labels
        return digest


def _to_table(labels: Labels) -> IntArray:
    return np.stack([labels.rows, labels.cols, labels.ids], axis=1)
