import shutil
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from samples import make_scene

import zoo

CLASS_NAMES = np.array([None, "crop", "forest", "water"], object)


@pytest.fixture(scope="session")
def truth():
    """Class ids in diagonal bands, of which water is rare."""
    rows, cols = np.indices((60, 80))
    return np.digitize(cols + rows / 3, (55, 85)) + 1


@pytest.fixture(scope="session")
def fit_run(truth, write_raster):
    """Maps each pixel to the class of the nearest of a few named points, so the map errs near the boundaries."""

    def fit_run(directory, seed=0, extra_labels=(), **options):
        directory = Path(directory)
        cube_path = write_raster(directory.parent / "scene.tif", make_scene(size=truth.shape, bands=3)[0])
        rng, labels_path = np.random.default_rng(seed), directory.parent / "labels.csv"
        pixels = np.concatenate([rng.choice(np.argwhere(truth == index), 2, replace=False) for index in (1, 2, 3)])
        lines = [f"{row},{col},{CLASS_NAMES[truth[row, col]]}" for row, col in pixels]
        labels_path.write_text("\n".join(["row,col,class", *lines]))
        model = zoo.create("nearest-label", cube_path, labels=[labels_path, *extra_labels]).fit()
        return model.save(directory, report=True, overwrite=True, **options)

    return fit_run


@pytest.fixture(scope="session")
def stored_run(fit_run, tmp_path_factory):
    return fit_run(tmp_path_factory.mktemp("validation") / "run")


@pytest.fixture
def run(stored_run, tmp_path):
    """A copy of the run, as `run` in the working directory."""
    shutil.copytree(stored_run.parent, tmp_path, dirs_exist_ok=True)
    return Path("run")


@pytest.fixture(scope="session")
def read_map():
    def read_map(path):
        with rasterio.open(path) as dataset:
            return dataset.read(1)

    return read_map


@pytest.fixture(scope="session")
def label_sample(truth):
    """Saves a sample with `values` in its class field, by default the true names. `edit` changes the features."""

    def label_sample(sample, path="labelled.gpkg", values=None, edit=lambda columns: columns):
        metadata, _, geometries, fields = pyogrio.raw.read(sample.path)
        columns = dict(zip(metadata["fields"], fields, strict=True)) | {"geometry": shapely.from_wkb(geometries)}
        columns["class"] = CLASS_NAMES[truth[sample.rows, sample.cols]] if values is None else np.array(values, object)
        columns = edit(columns)
        geometries = shapely.to_wkb(columns.pop("geometry"))
        options = {"geometry_type": "Point", "crs": metadata["crs"]}
        pyogrio.raw.write(path, geometries, list(columns.values()), list(columns), **options)
        return path

    return label_sample
