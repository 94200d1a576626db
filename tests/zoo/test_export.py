import json
import logging
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from chips import draw_chips, write_chip, write_chip_directory
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import QUICK_TRAINING, TINY_BACKBONE, make_scene, write_image_directory
from typer.testing import CliRunner

import zoo
from zoo.cli import app
from zoo.export.graph import verify_graph
from zoo.export.operators import compute_eigh
from zoo.export.resize import KERNELS, resize_tensor
from zoo.images.preprocessing import resize_image

RUNTIME_PROGRAM = """
import json, sys
sys.modules["torch"] = sys.modules["zoo"] = None
import numpy, onnxruntime, PIL.Image
session = onnxruntime.InferenceSession(sys.argv[1])
outputs = [session.run(None, {"images": numpy.asarray(PIL.Image.open(path))[None]}) for path in sys.argv[2:]]
print(json.dumps([numpy.concatenate(arrays).tolist() for arrays in zip(*outputs)]))
"""
CUBE, LABELS = make_scene(ids=(2, 7, 300), size=(13, 17), noise=0.3)


@pytest.fixture(autouse=True, scope="module")
def disable_trace_logging():
    """pytest adds handlers to this logger, for which torch would format every graph."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.getLogger("torch.__trace"), "addHandler", lambda handler: None)
        patch.setattr(logging.getLogger("torch.__trace"), "handlers", [])
        yield


@pytest.fixture(scope="module")
def image_model(tmp_path_factory):
    """The Lie-group descriptor and its matrix logarithm, beside a tiny frozen backbone."""
    source, target = (write_image_directory(tmp_path_factory.mktemp("images"), seed=seed) for seed in (0, 1))
    (source / "forest").rename(source / "forêt")
    (target / "forest").rename(target / "forêt")
    settings = TINY_BACKBONE | QUICK_TRAINING | {"features": "lie-pixels"}
    return zoo.create("dan", target, source=source, settings=settings).fit()


@pytest.fixture(scope="module")
def image_file(image_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    arguments = ["export", str(image_model.save(directory / "run")), "--out", str(directory / "model.onnx")]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    return directory / "model.onnx"


def test_runtime_without_torch_gives_the_same_predictions(image_model, image_file, tmp_path):
    paths = sorted(write_image_directory(tmp_path, count=2, seed=2, flat=True).iterdir())
    for path, size in zip(paths, [(32, 32), (9, 20), (300, 100), (33, 31), (1, 1), (64, 64)], strict=True):
        Image.open(path).resize(size, Image.Resampling.NEAREST).save(path)
    result = subprocess.run(
        [sys.executable, "-c", RUNTIME_PROGRAM, image_file, *paths], capture_output=True, check=True
    )
    labels, confidence, probabilities = json.loads(result.stdout)
    expected = image_model.predict(tmp_path)
    assert labels == expected.labels
    assert len(set(labels)) > 1
    np.testing.assert_allclose(confidence, expected.confidence, atol=5e-3)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=5e-3)


def test_multispectral_model_reads_the_files_values(tmp_path):
    spectra = {"crop": (300, 500, 400, 3000, 1500), "grass": (300, 500, 400, 2600, 1900)}
    band_names = "blue", "green", "red", "nir", "swir1"
    source = write_chip_directory(tmp_path / "source", spectra, names=band_names)
    settings = {"backbone": {"name": "centre"}} | QUICK_TRAINING
    model = zoo.create("source-only", source=source, settings=settings).fit()
    session = onnxruntime.InferenceSession(zoo.export_model(model, tmp_path / "model.onnx"))
    chips = np.stack([values for _, values in draw_chips(spectra, count=2, seed=1, size=21)]).astype(np.uint16)
    for index, values in enumerate(chips):
        write_chip(tmp_path / "new" / f"{index}.tif", values, band_names)
    labels, confidence, _ = session.run(None, {"images": np.moveaxis(chips, 1, 3).astype(np.float32)})
    expected = model.predict(tmp_path / "new")
    assert labels.tolist() == expected.labels == ["crop", "crop", "grass", "grass"]
    np.testing.assert_allclose(confidence, expected.confidence, atol=5e-3)


def test_file_has_class_names_and_no_local_paths(image_file):
    metadata = onnxruntime.InferenceSession(image_file).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["class_names"]) == ["beach", "forêt", "river"]
    assert sorted(path.name for path in image_file.parent.iterdir()) == ["model.onnx", "run"]
    assert b'.py"' not in image_file.read_bytes()


def test_verification_rejects_other_outputs(image_file):
    images = torch.zeros(1, 8, 8, 3, dtype=torch.uint8)
    with pytest.raises(zoo.ZooError, match="probabilities differs"):
        verify_graph(image_file.read_bytes(), images, {"probabilities": torch.ones(1, 3)})


def test_invalid_output_path_is_rejected(image_model, image_file):
    for path, expected_message in ((image_file, "already exists"), (image_file.with_suffix(".pt"), "must end in")):
        with pytest.raises(zoo.ZooError, match=expected_message):
            zoo.export_model(image_model, path)


def test_unfitted_model_is_rejected(tmp_path):
    with pytest.raises(zoo.ZooError, match=r"Call fit\(\)"):
        zoo.export_model(zoo.create("svm", CUBE, labels=LABELS), tmp_path / "model.onnx")


@pytest.mark.parametrize("is_dense", [False, True])
def test_pixel_model_gives_the_same_map(is_dense, tmp_path):
    settings = QUICK_TRAINING | {"backbone": "centre", "blocks": ["residual"], "window": 3, "dense": is_dense}
    model = zoo.create("lgdaf", CUBE, labels=LABELS, recipe="paper", settings=settings).fit()
    session = onnxruntime.InferenceSession(zoo.export_model(model, tmp_path / "model.onnx"))
    scene = make_scene(ids=(2, 7, 300), size=(20, 25), seed=1, noise=0.3)[0]
    scene[4, 5] = np.nan
    class_ids, confidence, _ = session.run(None, {"scene": scene})
    expected = model.predict(scene)
    assert class_ids[4, 5] == 0
    np.testing.assert_array_equal(class_ids, expected.classes)
    np.testing.assert_allclose(confidence, expected.confidence, atol=1e-4)


@pytest.mark.parametrize(
    ("method", "options", "expected_message"),
    [
        (
            "svm",
            {"corrector": "radiometric"},
            "corrector 'radiometric' and the features part 'context' and the refiner",
        ),
        ("nearest-label", {}, "head 'nearest-label'"),
        ("random-forest", {"recipe": "paper", "head": {"trees": 2}}, "head 'random-forest'"),
    ],
)
def test_message_names_the_part_that_cannot_be_exported(method, options, expected_message, tmp_path):
    model = zoo.create(method, CUBE, labels=LABELS, **options).fit(shots=5)
    with pytest.raises(zoo.ZooError, match=expected_message):
        zoo.export_model(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from(sorted(KERNELS)))
def test_resizing_matches_pillow(height, width, interpolation):
    """No value is clipped, because Pillow may resize the height of a tall image first, and so clip other values."""
    pixels = np.random.default_rng(0).integers(64, 192, size=(height, width, 3), dtype=np.uint8)
    resized = resize_tensor(torch.from_numpy(pixels).permute(2, 0, 1)[None], 24, interpolation)[0]
    differences = (resized - resize_image(Image.fromarray(pixels), 24, interpolation)).abs()
    assert differences.max() <= 2
    assert height > width or differences.mean() < 0.15


def test_eigendecomposition_matches_lapack(monkeypatch):
    def run_while_loop(condition, body, state):
        while condition(*state):
            state = body(*state)
        return state

    monkeypatch.setattr(torch, "while_loop", run_while_loop)  # The real one compiles its arguments.
    factors = torch.randn(11, 11, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    ill_conditioned = factors * torch.logspace(-4, 0, 11)
    repeated = torch.stack([torch.eye(11), torch.ones(11, 11), torch.zeros(11, 11)])
    matrices = torch.cat([torch.stack([factors + factors.T, ill_conditioned @ ill_conditioned.T]), repeated])
    eigenvalues, eigenvectors = compute_eigh(matrices)
    torch.testing.assert_close(eigenvalues, torch.linalg.eigvalsh(matrices), atol=1e-12, rtol=0)
    torch.testing.assert_close(eigenvectors * eigenvalues[:, None] @ eigenvectors.mT, matrices, atol=1e-12, rtol=0)
