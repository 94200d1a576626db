"""Measures what the bands outside the visible range add to the images task, and the memory of mapping an orthophoto."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from measuring import FIRST_SEED, SUPPORT_DIRECTORY, get_data_path, measure_command, select_benchmarks
from PIL import Image

import zoo

sys.path.insert(0, str(SUPPORT_DIRECTORY))
from chips import SENTINEL_2_NAMES, TRANSFORM, write_chip

CHIPS_PER_CLASS, MIN_CHIPS_PER_CLASS, MIN_CLASS_FRACTION = 12, 5, 0.7
LANDSAT_NAMES = ("blue", "green", "red", "nir", "swir1")


def cut_scene(name, size, rng, columns=slice(None), band_names=None):
    """Returns class id → chips of `size` pixels in which that class dominates, and the band names."""
    with rasterio.open(get_data_path("scenes", f"{name}.tif")) as file:
        values, band_names = file.read(masked=True)[..., columns], band_names or file.descriptions
    with rasterio.open(get_data_path("scenes", f"{name}-reference.tif")) as file:
        labels = file.read(1)[:, columns]
    values, chips = values[: len(band_names)], {}
    for top in range(0, labels.shape[0] - size + 1, size):
        for left in range(0, labels.shape[1] - size + 1, size):
            window = np.s_[..., top : top + size, left : left + size]
            counts = np.bincount(labels[window].ravel())
            is_complete = not np.ma.getmaskarray(values[window])[:3].any()
            if counts.argmax() and counts.max() >= MIN_CLASS_FRACTION * size**2 and is_complete:
                chips.setdefault(str(counts.argmax()), []).append(values[window].filled(0))
    return {key: list(rng.permutation(items)[:CHIPS_PER_CLASS]) for key, items in chips.items()}, band_names


def read_photographs(class_name, indices):
    paths = sorted(get_data_path("images", "ucm", class_name).iterdir())
    return [np.asarray(Image.open(paths[index]).resize((64, 64))).transpose(2, 0, 1) for index in indices]


def create_infrared_chips(rng, has_texture):
    """Returns two domains of 13-band chips whose visible bands are UC Merced images of any class.

    The class is either the level of B08, or the content of another image that fills the infrared bands.
    """
    class_names = ["beach", "denseresidential", "forest", "parkinglot"]
    domains = []
    for indices in rng.permutation(100)[: 2 * CHIPS_PER_CLASS].reshape(2, -1):
        photographs = {name: read_photographs(name, indices) for name in class_names}
        backgrounds = iter(rng.permutation(np.concatenate(list(photographs.values()))))
        chips = {name: [] for name in class_names}
        for class_index, name in enumerate(class_names):
            for photograph in photographs[name]:
                background = next(backgrounds)
                grey = (photograph if has_texture else background).mean(0)
                values = 2000 * rng.normal(1, 0.05, (13, 1, 1)) + 300 * (grey - grey.mean()) / grey.std()
                values[7] += 0 if has_texture else 500 * class_index
                values[1:4] = 12.0 * background[::-1]
                chips[name].append(np.uint16(rng.normal(values, 30).clip(1)))
        domains.append((chips, SENTINEL_2_NAMES))
    return domains


TASKS = {
    "Level of B08 (synthetic)": lambda rng: create_infrared_chips(rng, False),
    "Infrared texture (synthetic)": lambda rng: create_infrared_chips(rng, True),
    "Landsat 7, north to south": lambda rng: [
        cut_scene(f"carolina-{half}", 8, rng, band_names=LANDSAT_NAMES) for half in ("north", "south")
    ],
    "EnMAP, west to east": lambda rng: [cut_scene("potsdam", 3, rng, half) for half in (np.s_[:80], np.s_[80:])],
    "Sentinel-2, to another date": lambda rng: [
        cut_scene(f"slovenia-{half}", 3, rng) for half in ("a-north", "c-south")
    ],
}


def write_task(directory, domains):
    """Writes the classes that both `domains` have enough chips of. Returns the source and target directories."""
    class_names = set.intersection(
        *({name for name, items in chips.items() if len(items) >= MIN_CHIPS_PER_CLASS} for chips, _ in domains)
    )
    for role, (chips, band_names) in zip(("source", "target"), domains, strict=True):
        for name in class_names:
            for index, values in enumerate(chips[name]):
                write_chip(directory / role / name / f"{index}.tif", values, any(band_names) and band_names)
    return directory / "source", directory / "target"


def benchmark_bands(directory):
    """Prints the accuracy of `liegroup` on the visible bands and on all bands."""
    for index, (name, create_domains) in enumerate(TASKS.items()):
        source, target = write_task(directory / str(index), create_domains(np.random.default_rng(FIRST_SEED)))
        visible, complete = (
            zoo.create("liegroup", zoo.Folder(target, bands=bands), source=source).fit(seed=FIRST_SEED).evaluate()
            for bands in (["red", "green", "blue"], None)
        )
        scores = f"visible {visible.oa:.1f}, all {complete.oa:.1f}"
        print(f"{name}: {scores}, on {complete.samples} chips of {len(complete.names)} classes")


def benchmark_orthophoto(directory, side=20_480, chip_size=1024):
    """Maps a mosaic of UC Merced images with a model that trained on other images of that dataset."""
    root, rng = get_data_path("images", "ucm"), np.random.default_rng(FIRST_SEED)
    paths = [sorted(class_directory.iterdir()) for class_directory in sorted(root.iterdir())]
    source = [(path, path.parent.name) for class_paths in paths for path in class_paths[:15]]
    zoo.create("source-only", source=source).fit(seed=FIRST_SEED).save(directory / "run")
    class_indices = rng.integers(len(paths), size=(side // chip_size,) * 2)
    profile = {"dtype": "uint8", "crs": "EPSG:32633", "transform": TRANSFORM, "tiled": True, "compress": "jpeg"}
    with (
        rasterio.Env(GDAL_CACHEMAX=64),
        rasterio.open(directory / "ortho.tif", "w", "GTiff", side, side, 3, **profile) as file,
    ):
        for (row, col), class_index in np.ndenumerate(class_indices):
            image = Image.open(paths[class_index][rng.integers(15, 100)]).resize((chip_size, chip_size))
            window = rasterio.windows.Window(col * chip_size, row * chip_size, chip_size, chip_size)
            file.write(np.asarray(image).transpose(2, 0, 1), window=window)
    usage = measure_command(
        "predict", directory / "run", directory / "ortho.tif", "--chip-size", chip_size, "--out", directory / "map.tif"
    )
    with rasterio.open(directory / "map.tif") as file:
        accuracy = 100 * np.mean(file.read(1, out_shape=class_indices.shape) == class_indices + 1)
    print(f"{side:,} × {side:,} pixels in {class_indices.size:,} chips: {usage}, {accuracy:.1f}% correct")


if __name__ == "__main__":
    for benchmark in select_benchmarks(__doc__, {"bands": benchmark_bands, "orthophoto": benchmark_orthophoto}):
        with tempfile.TemporaryDirectory() as name:
            benchmark(Path(name))
