"""Resolving the user's scene and label arguments: dataset names, run directories, tensors and paths."""

import math
from dataclasses import replace
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from zoo.cards.split_file import SceneLocation, SourceLocation
from zoo.core.errors import ZooError
from zoo.core.io.location import resolve_path
from zoo.core.pixels.scene import Scene
from zoo.core.raster.cube import Cube
from zoo.core.raster.labels import Labels
from zoo.models.datasets import load_registered_dataset
from zoo.pixels.previous_run import find_run_directory, read_training_labels
from zoo.pixels.reading import open_mask

BENCHMARK_SHOTS = 15


def resolve_scene(data: Any, labels: Any = None) -> tuple[Scene, int | None]:
    """Returns a scene of paths and arrays, and its default shots: 15 for a benchmark with its own labels."""
    scene, default_shots = data if isinstance(data, Scene) else Scene(data), None
    label_sources = (scene if labels is None else replace(scene, labels=labels)).label_list
    if benchmark := _load_benchmark(scene.cube):
        if all(isinstance(source, str) and source == scene.cube for source in label_sources):
            label_sources, default_shots = benchmark.label_list, BENCHMARK_SHOTS
        else:
            benchmark = replace(benchmark, class_names=None)
        overrides = {name: value for name, value in vars(scene).items() if value is not None and name != "cube"}
        overrides["keep_bad_bands"] |= benchmark.keep_bad_bands
        scene = replace(benchmark, **overrides)
    for label_dataset in filter(None, map(_load_benchmark, label_sources)):
        scene = replace(scene, class_names=label_dataset.class_names) if scene.class_names is None else scene
    resolved_labels = [_resolve_labels(source) for source in label_sources]
    mask = None if scene.mask is None else _to_array_or_path(scene.mask)
    return replace(scene, cube=_resolve_cube(scene), labels=resolved_labels, mask=mask), default_shots


def get_scene_location(data: Any) -> SceneLocation | None:
    """Returns where `data` can be opened again, or None if its cube, a member or a mask is an array."""
    scene = data if isinstance(data, Scene) else Scene(data)
    cube: str | tuple[SceneLocation, ...]
    if isinstance(scene.cube, str | PathLike):
        cube = str(scene.cube) if _load_benchmark(scene.cube) else _get_absolute_location(scene.cube)
    elif scene.members and all(member_locations := list(map(get_scene_location, scene.members))):
        cube = tuple(filter(None, member_locations))
    else:
        return None
    if not isinstance(scene.mask, str | PathLike | None):
        return None
    return SceneLocation(
        cube=cube,
        axes=scene.axes,
        bands=scene.band_list or None,
        mask=None if scene.mask is None else _get_absolute_location(scene.mask),
        nodata=_get_finite_value(scene.nodata),
        wavelengths=None if scene.wavelengths is None else tuple(scene.wavelengths),
        keep_bad_bands=scene.keep_bad_bands,
        mosaic=scene.mosaic,
    )


def get_source_location(data: Any) -> SourceLocation | None:
    """Returns where `data` and its labels can be opened again, or None if `--source` cannot describe them."""
    scene, location = data if isinstance(data, Scene) else Scene(data), get_scene_location(data)
    if not location or scene.members or scene.class_names is not None or scene.class_map:
        return None
    labels = scene.labels
    if isinstance(labels, str | PathLike):
        labels = str(labels) if _load_benchmark(labels) else _get_absolute_location(labels)
    elif labels is not None:
        return None
    return SourceLocation(
        scene=location,
        labels=labels,
        labels_crs=None if scene.labels_crs is None else str(scene.labels_crs),
        labels_nodata=_get_finite_value(scene.labels_nodata),
        check_values=scene.check_values,
    )


def resolve_scene_location(location: SceneLocation | None) -> Scene:
    """Returns the scene at a stored `location`. Raises if one of its files is no longer there."""
    if location is None:
        raise ZooError("The model does not know where its scene is. Give it with --target (target=...).")
    for path in (location.cube, location.mask):
        try:
            if isinstance(path, str) and not _load_benchmark(path):
                resolve_path(path)
        except ZooError as error:
            raise ZooError(f"The model's scene was {path}. {error} If it has moved, give --target.") from error
    cube = location.cube if isinstance(location.cube, str) else list(map(resolve_scene_location, location.cube))
    return Scene(cube, **location.model_dump(exclude={"cube"}))


def read_mask(scene: Scene, mask: Any, cube: Cube) -> Labels | None:
    """Returns the pixels of `scene` under `mask`, which is in any form that labels take, or None without a mask."""
    return None if mask is None else open_mask(scene, _resolve_labels(mask), cube)


def _resolve_cube(scene: Scene) -> Any:
    """Returns a path, an array, or the resolved members of a stack."""
    if not isinstance(scene.cube, list | tuple):
        return _to_array_or_path(scene.cube)
    if not scene.cube:
        raise ZooError("The scene is an empty list. Give at least one path or array.")
    if any(isinstance(item, list | tuple | Number) for item in scene.cube):
        raise ZooError(
            "A scene cannot be a list of numbers or of lists. Convert numbers with numpy.array(), "
            "and give the files of a stack as one flat list."
        )
    if any(member.label_list for member in scene.members):
        raise ZooError("A member of a stack has labels. Give them for the whole stack: zoo.Scene([...], labels).")
    return [resolve_scene(member)[0] for member in scene.members]


def _get_finite_value(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _get_absolute_location(location: str | PathLike[str]) -> str:
    path, selector = resolve_path(location)
    return f"{path}:{selector}" if selector else str(path)


def _resolve_labels(source: Any) -> Any:
    """A dataset's name resolves to its labels, and a run directory to that run's training pixels."""
    if dataset := _load_benchmark(source):
        return dataset.labels
    if run_directory := find_run_directory(source):
        return read_training_labels(run_directory)
    return source if isinstance(source, Labels) else _to_array_or_path(source)


def _load_benchmark(name: Any) -> Scene | None:
    return load_registered_dataset(name, Scene, is_local_path=isinstance(name, str) and Path(name).is_file())


def _to_array_or_path(value: Any) -> Any:
    if isinstance(value, str | PathLike | np.ndarray):
        return value
    if isinstance(value, Tensor):
        return value.numpy(force=True)
    if hasattr(value, "__array__"):
        return np.asanyarray(value)
    raise ZooError(f"A scene or its labels cannot be a {type(value).__name__}. Give a name, a path or an array.")
