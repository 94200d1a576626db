"""A previous run's training pixels, used as labels."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from zoo.cards.checkpoint import read_config
from zoo.cards.files import CONFIG_FILE, SPLIT_FILE
from zoo.core.errors import ZooError
from zoo.core.pixels.splits import label_connected_patches
from zoo.core.raster.labels import Labels
from zoo.pixels.holdout import Holdout


@dataclass(frozen=True, eq=False, kw_only=True)
class PreviousRunLabels(Labels):
    run_directory: Path
    fingerprint: str
    """The fingerprint of the scene that the run was fitted to."""
    shared_fingerprints: frozenset[str]
    """Those of the sources that shared its head."""

    def check_scene(self, fingerprint: str, scene_name: str) -> None:
        if fingerprint != self.fingerprint:
            raise ZooError(
                f"{self.run_directory} was fitted to another scene than {scene_name}. Give labels of this one."
            )


def find_run_directory(labels: Any) -> Path | None:
    """Returns the run directory if `labels` is the path of one or of its split.json."""
    if not isinstance(labels, str | PathLike):
        return None
    path = Path(labels).expanduser()
    directory = path.parent if path.name == SPLIT_FILE else path
    return directory if (directory / CONFIG_FILE).is_file() else None


def read_training_labels(run_directory: Path) -> PreviousRunLabels:
    """A run stores no polygons, so each connected patch of pixels becomes a group."""
    config = read_config(run_directory / CONFIG_FILE)
    holdout, legend = Holdout.read(config, run_directory), config.legend
    if not (record := holdout.target_record) or (pixels := holdout.positions.get(record.pixels)) is None:
        raise ZooError(
            f"{run_directory} has no {SPLIT_FILE} with its training pixels. Give the labels that it was fitted to."
        )
    classes, ids = legend.classes, pixels.ids
    if legend.generated_ids is None and "0" in legend.names and not any(identity.has_name for identity in classes):
        # Format 1 stores the user's ids as names if one of them is 0.
        ids, classes = np.array(list(map(int, legend.names)))[np.searchsorted(legend.ids, ids)], []
    source_count = sum(data.role == "source" for data in config.run.data) if config.run else 0
    shared_records = [record for record in holdout.other_records[:source_count] if record.shots is None]
    return PreviousRunLabels(
        pixels.rows,
        pixels.cols,
        ids,
        label_connected_patches(pixels),
        names={identity.id: identity.name for identity in classes if identity.name != str(identity.id)},
        generated_ids=frozenset(identity.id for identity in classes if identity.is_generated),
        colours={key: colour for key, colour in zip(legend.ids, legend.custom_colours or (), strict=False) if colour},
        source_classes=tuple(identity for identity in classes if shared_records and identity.id not in ids),
        run_directory=run_directory,
        fingerprint=record.scene,
        shared_fingerprints=frozenset(record.scene for record in shared_records),
    )
