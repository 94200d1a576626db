"""A target or source scene with its statistics and all of its labels."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NoReturn, Self

from zoo.cards.config import DataRecord
from zoo.cards.split_file import SceneLocation, SourceLocation
from zoo.core.errors import ZooError
from zoo.core.io.format_1 import use_format_1_rules
from zoo.core.legend import Legend
from zoo.core.pixels.scene import Scene
from zoo.core.raster.bands import BandConfig
from zoo.core.raster.cube import Cube
from zoo.core.raster.labels import Labels
from zoo.pixels.holdout import Holdout
from zoo.pixels.inference_scene import InferenceScene, open_resolved_scene
from zoo.pixels.reading import open_scene
from zoo.pixels.statistics import SceneStatistics, compute_scene_statistics


@dataclass(frozen=True, eq=False)
class PixelDomain:
    """A scene with all of its labels, including those that a split will hold out."""

    scene: Scene
    statistics: SceneStatistics
    labels: Labels | None
    default_shots: int | None
    location: SceneLocation | None
    """None for an array."""
    source_location: SourceLocation | None
    """None if `--source` and its options cannot describe the scene and its labels."""

    @property
    def cube(self) -> Cube:
        return self.statistics.spectra.cube

    @property
    def notes(self) -> tuple[str, ...]:
        return self.statistics.notes + (self.labels.notes if self.labels is not None else ())

    def require_labels(self) -> Labels:
        if self.labels is None:
            raise ZooError(
                f"{self.cube.name} has no labels. Give them with --labels (--source-labels for a source), "
                "or as zoo.Scene(cube, labels). They may be in the cube's own file."
            )
        return self.labels

    def create_legend(self) -> Legend:
        labels = self.require_labels()
        description = " ".join([f"the labels of {self.cube.name}", *(f"({note})" for note in labels.notes)])
        return Legend.from_labels(labels.ids, labels.names, description, labels.generated_ids, labels.colours)

    def create_record(self, role: Literal["target", "source"]) -> DataRecord:
        return DataRecord(role=role, name=self.scene.name, credit=self.scene.credit)

    def prepare_inference(self, bands: BandConfig, holdout: Holdout) -> InferenceScene:
        """A model that was fitted to another scene, or by other rules, opens this one again."""
        if bands == self.statistics.spectra.bands:
            return InferenceScene(self.scene, self.statistics.spectra, self.labels, self.statistics.fingerprint)
        return open_resolved_scene(self.scene, bands, holdout)

    def reload_as_format_1(self) -> "PixelDomain":
        """Returns this domain as a format-1 model reads it, or unchanged if those rules reject it."""
        with suppress(ZooError), use_format_1_rules():
            cube, labels = open_scene(self.scene, self.cube.shape[2])
            return replace(self, statistics=compute_scene_statistics(cube), labels=labels)
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """It is immutable and holds open files, so copies of a model share it."""
        return self

    def __reduce__(self) -> NoReturn:
        raise ZooError(
            "This model holds its scene and held-out labels, so it cannot be pickled, as torch.save does. "
            "Use model.save(directory), and zoo.load(directory) to read it."
        )
