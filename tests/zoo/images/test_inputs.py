import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from samples import CLASS_COLOURS, write_image_directory
from torch.utils.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

import zoo


def write_classes(directory, *names):
    return write_image_directory(
        directory, count=2, seed=3, colours=dict(zip(names, CLASS_COLOURS.values(), strict=False))
    )


class LabelledDataset(Dataset):
    classes = ["river", "forest", "beach"]

    def __init__(self, directory, format_item=lambda image, label: (image, label)):
        self.paths, self.format_item = sorted(directory.rglob("*.png")), format_item

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        with Image.open(self.paths[index]) as image:
            return self.format_item(image.copy(), self.classes.index(self.paths[index].parent.name))


class StreamingDataset(IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return (self.items[index] for index in range(len(self.items)))


def to_tensor(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


def test_class_names_match_regardless_of_case_and_separators(model, tmp_path):
    # These sort as Fo_rest, RIVER, b-each, which differs from the model's class order.
    metrics = model.evaluate(write_classes(tmp_path, "b-each", "Fo_rest", "RIVER"))
    np.testing.assert_array_equal(metrics.confusion, 2 * np.eye(3))


def test_unknown_target_class_is_named_before_training(create_model, tmp_path):
    with pytest.raises(
        zoo.ZooError, match=r"not the model's: Woods\. Its classes are: beach, forest, river.*class-map"
    ):
        create_model(target=write_classes(tmp_path, "beach", "Woods", "river"))


def test_class_map_renames_and_excludes_target_classes(create_model, model, tmp_path):
    directory, renames = write_classes(tmp_path, "beach", "Woods", "misc"), {"woods": "Forest", "misc": None}
    np.testing.assert_array_equal(model.evaluate(directory, class_map=renames).confusion, np.diag([2, 2, 0]))
    adapted_model = create_model(target=directory, class_map=renames).fit()
    assert (adapted_model.evaluate().samples, len(adapted_model.predict())) == (4, 6)
    with pytest.raises(zoo.ZooError, match="Did you mean 'misc'"):
        create_model(target=directory, class_map={"misk": None})


def test_class_map_merges_and_drops_source_classes(create_model, tmp_path):
    other_source = write_classes(tmp_path, "sand", "Forest", "misc")
    model = create_model(target=None, source=other_source, class_map={"misc": None}).fit()
    assert model.config.legend.names == ("Forest", "sand")
    assert model.config.run.protocol.startswith("4 labelled")
    assert create_model(target=None, source=other_source, class_map={"misc": "sand"}).config.legend.names == (
        "Forest",
        "sand",
    )


def test_multiple_sources_share_classes(create_model, source, tmp_path):
    model = create_model(source=[source, write_classes(tmp_path, "Beach", "desert")]).fit()
    assert model.config.legend.names == ("beach", "desert", "forest", "river")
    assert model.config.run.protocol.startswith("28 labelled")


def test_directories_matching_no_class_are_not_scored(create_model, tmp_path):
    model = create_model(target=write_classes(tmp_path, "2023", "2024")).fit()
    assert model.notes[0].startswith("Nothing is scored")
    with pytest.raises(zoo.ZooError, match="2023, 2024"):
        model.evaluate()


@pytest.mark.parametrize(
    "create_dataset",
    [
        LabelledDataset,
        lambda directory: LabelledDataset(directory, lambda image, label: (to_tensor(image), torch.tensor(label))),
        lambda directory: LabelledDataset(directory, lambda image, label: {"image": np.array(image), "label": label}),
        lambda directory: Subset(LabelledDataset(directory), range(24)),
        lambda directory: DataLoader(LabelledDataset(directory), batch_size=5),
        lambda directory: StreamingDataset(
            LabelledDataset(directory, lambda image, label: (image, LabelledDataset.classes[label]))
        ),
    ],
    ids=["pil", "tensors", "mappings", "subset", "loader", "iterable"],
)
def test_dataset_gives_same_results_as_directory(model, target, create_dataset):
    predictions = model.predict(create_dataset(target))
    assert predictions.paths == [str(index) for index in range(24)]
    np.testing.assert_allclose(predictions.probabilities, model.predict().probabilities, atol=1e-3)
    np.testing.assert_array_equal(model.evaluate(create_dataset(target)).confusion, model.evaluate().confusion)


def test_fit_accepts_datasets(create_model, source, target, tmp_path):
    images = torch.stack([to_tensor(image) for image, _ in StreamingDataset(LabelledDataset(target))])
    model = create_model(source=LabelledDataset(source), target=TensorDataset(images), steps=30).fit()
    assert model.predict().labels == ["beach"] * 8 + ["forest"] * 8 + ["river"] * 8
    assert "TensorDataset" in (model.save(tmp_path, report=True) / "report.html").read_text()


def test_fit_accepts_integer_labels_without_class_names(create_model, source, target):
    def create_tensor_dataset(directory):
        images, labels = zip(
            *((to_tensor(image), label) for image, label in StreamingDataset(LabelledDataset(directory))), strict=True
        )
        return TensorDataset(torch.stack(images), 5 * torch.tensor(labels))

    model = create_model("source-only", create_tensor_dataset(target), create_tensor_dataset(source), steps=30).fit()
    assert model.predict().labels == ["10"] * 8 + ["5"] * 8 + ["0"] * 8
    assert model.evaluate().oa == 100


def test_predict_accepts_in_memory_images(model, target):
    path = target / "river" / "river0.png"
    image = Image.open(path).copy()
    for image_input in (image, np.array(image), to_tensor(image), to_tensor(image)[None], [image], [path], str(path)):
        assert model.predict(image_input).labels == ["river"]
    assert model.predict({"image": image}).labels == ["river"]


@pytest.mark.parametrize(("method", "recipe"), [("dan", "fast"), ("source-only", "paper")])
def test_corrupt_image_is_named_before_training(create_model, target, tmp_path, method, recipe):
    directory = shutil.copytree(target, tmp_path / "target")
    (directory / "river" / "truncated.png").write_bytes((directory / "river" / "river0.png").read_bytes()[:200])
    with pytest.raises(zoo.ZooError, match=r"truncated\.png"):
        create_model(method, directory, recipe=recipe).fit()


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (
            lambda create_model, directory: create_model(source=write_image_directory(directory, 1, flat=True)),
            "has no labels",
        ),
        (
            lambda create_model, directory: create_model(source=write_classes(directory, "beach"), target=None),
            "only one class",
        ),
        (lambda create_model, directory: create_model(source=None), "needs a source of labelled images"),
        (lambda create_model, directory: create_model(target=directory), "holds no JPEG, PNG or TIFF"),
        (lambda create_model, directory: create_model(target=3), "cannot be a int"),
        (lambda create_model, directory: create_model(labels="labels.tif"), "Leave `labels` out"),
        (
            lambda create_model, directory: create_model(source=zoo.Scene(directory, "x.csv")),
            "zoo.Scene is for cubes",
        ),
        (lambda create_model, directory: create_model(refiner="random-walker"), "does not work with the images task"),
        (lambda create_model, directory: create_model().fit(shots=5), "shots .* not supported for task='images'"),
        (lambda create_model, directory: create_model().predict(), r"Call fit\(\) first"),
        (lambda create_model, directory: create_model(target=None).fit().predict(), "Give it images"),
        (
            lambda create_model, directory: (
                create_model().fit().evaluate(write_image_directory(directory, 1, flat=True))
            ),
            "directory for each class",
        ),
    ],
)
def test_invalid_call_raises_error_with_remedy(create_model, tmp_path, invalid_call, message):
    with pytest.raises(zoo.ZooError, match=message):
        invalid_call(create_model, tmp_path)


def test_numeric_class_names_stay_distinct_and_merges_are_reported(create_model, tmp_path):
    names = ["-15", "0-5", "05", "1.5", "15", "bare soil", "bare_soil"]
    model = create_model(
        target=None, source=write_image_directory(tmp_path / "cover", 1, colours=dict.fromkeys(names, 99))
    )
    assert list(model.config.legend.names) == names[:-1]
    assert model.notes == ["These classes of cover are taken as one: bare soil, bare_soil."]


def test_negative_label_means_unlabelled(create_model, model, source, target):
    def create_dataset_without_river(directory):
        return LabelledDataset(directory, lambda image, label: (image, label or -1))

    assert create_model(target=None, source=create_dataset_without_river(source)).config.legend.names == (
        "beach",
        "forest",
    )
    assert model.evaluate(create_dataset_without_river(target)).samples == 16
    with pytest.raises(zoo.ZooError, match="has no labels"):
        create_model(source=LabelledDataset(source, lambda image, label: (image, -1)))


def test_dataloader_sampler_is_applied_or_rejected(create_model, model, source):
    subset_loader = DataLoader(LabelledDataset(source), sampler=SubsetRandomSampler(range(0, 24, 2)))
    assert create_model(source=subset_loader).fit().config.run.protocol.startswith("12 labelled")
    assert len(model.predict(DataLoader(LabelledDataset(source), sampler=range(4)))) == 4
    assert len(model.predict(DataLoader(LabelledDataset(source), shuffle=True))) == 24
    for options in ({"sampler": WeightedRandomSampler([1] * 24, 4)}, {"batch_sampler": [[0, 1]]}):
        with pytest.raises(zoo.ZooError, match="Subset"):
            create_model(source=DataLoader(LabelledDataset(source), **options))


def test_labels_argument_applies_to_array_or_list(create_model, model, target):
    paths = sorted(target.rglob("*.png"))
    images, names = np.stack([Image.open(path) for path in paths]), [path.parent.name for path in paths]
    assert model.evaluate(images, np.array(names)).oa == 100
    assert create_model(target=paths, labels=names).fit().evaluate().samples == 24
    with pytest.raises(zoo.ZooError, match="24 images and 23 labels"):
        model.evaluate(images, names[1:])
