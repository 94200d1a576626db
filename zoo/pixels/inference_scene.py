"""A scene opened with a trained model's bands."""

from dataclasses import dataclass, replace
from typing import Any

from zoo.core.errors import ZooError
from zoo.core.io.format_1 import use_format_1_rules
from zoo.core.pixels.corrector import Corrector
from zoo.core.pixels.scene import Scene
from zoo.core.raster.bands import BandConfig, Spectra
from zoo.core.raster.labels import Labels
from zoo.core.raster.neighbourhoods import sample_neighbourhoods
from zoo.models.arguments import ClassRenames
from zoo.models.notes import log_notes
from zoo.pixels.holdout import Holdout
from zoo.pixels.inputs import resolve_scene
from zoo.pixels.model_bands import check_flagged_bands, check_values, prepare_cube
from zoo.pixels.reading import open_scene
from zoo.pixels.scene_identity import find_previous_fingerprint
from zoo.pixels.statistics import drop_nodata_labels, hash_values

MIN_UNREPORTED_RELIABILITY = 0.9


@dataclass(frozen=True, eq=False)
class InferenceScene:
    """A scene that is read with a trained model's bands."""

    scene: Scene
    spectra: Spectra
    labels: Labels | None
    fingerprint: str
    """Empty if the scene's size shows that the model was not trained on it."""


def open_inference_scene(data: Any, labels: Any, bands: BandConfig, holdout: Holdout) -> InferenceScene:
    """Opens `data` for a model with `bands`, and logs the cube's notes. Labels on no-data are dropped."""
    scene = open_resolved_scene(resolve_scene(data, labels)[0], bands, holdout)
    log_notes(scene.spectra.cube.notes)
    return scene


def open_resolved_scene(scene: Scene, bands: BandConfig, holdout: Holdout) -> InferenceScene:
    with use_format_1_rules(bands.is_format_1):
        cube, scene_labels = open_scene(scene, bands.count)
    cube = prepare_cube(scene, cube, bands)
    check_flagged_bands(bands, cube)
    fingerprint = hash_values(cube) if holdout.has_scene_of_size(cube) else ""
    if not holdout.is_target(fingerprint):
        if scene.check_values:
            check_values(bands, cube)
        other_scenes = {record.scene for record in holdout.other_records if record.size == cube.shape[:2]}
        if scene_labels is not None and fingerprint not in other_scenes:
            fingerprint = find_previous_fingerprint(scene, None, other_scenes) or fingerprint
    spectra = Spectra(cube, bands)
    valid_labels = None if scene_labels is None else drop_nodata_labels(scene_labels, spectra)
    return InferenceScene(scene, spectra, valid_labels, fingerprint)


def correct_spectra(spectra: Spectra, corrector: Corrector | None) -> Spectra:
    """Returns `spectra` with the values of the corrector's reference scene, and logs any correction."""
    if not (corrector and (correction := corrector.estimate(sample_neighbourhoods(spectra)))):
        return spectra
    note = f"The values of {spectra.cube.name} differ from the training scene's, and were corrected band by band."
    if correction.reliability < MIN_UNREPORTED_RELIABILITY:
        note += f" The change is large, as under haze or cloud, so confidence is at most {correction.reliability:.2f}."
    log_notes([note])
    return replace(spectra, correction=correction)


def add_class_map(data: Any, class_map: ClassRenames | None) -> Any:
    """Returns `data` as a scene whose own class map is extended by `class_map`, or unchanged if that is empty."""
    if not class_map:
        return data
    if data is None:
        raise ZooError("class_map applies to the labels of a target scene. Pass a target, or remove class_map.")
    scene = data if isinstance(data, Scene) else Scene(data)
    return replace(scene, class_map={**(scene.class_map or {}), **class_map})
