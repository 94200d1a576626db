"""Collections with split directories or with tables of labels."""

import pytest
from samples import CLASS_COLOURS, write_image_directory

import zoo
from zoo.core.io.collection import list_collection, select_training_images


def create_files(root, contents):
    """`contents` is a list of names, or a mapping from name to text."""
    for name in contents:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(contents[name] if isinstance(contents, dict) else "")
    return root


def list_entries(location, **options):
    listing = list_collection(location, **options)
    empty = [None] * len(listing.paths)
    return list(
        zip([path.name for path in listing.paths], listing.classes or empty, listing.splits or empty, strict=True)
    )


@pytest.mark.parametrize(
    ("train", "validation", "test"),
    [
        ("train", "val", "test"),
        ("Training", "Validation", "Testing"),
        ("seg_train/seg_train", "valid/images", "test_set"),
    ],
)
def test_split_directories_are_not_classes(tmp_path, train, validation, test):
    create_files(tmp_path, [f"{train}/forest/a.jpg", f"{validation}/river/2020/b.jpg", f"{test}/c.jpg", "preview.png"])
    expected = [("a.jpg", "forest", "train"), ("b.jpg", "river", "validation"), ("c.jpg", None, "test")]
    assert sorted(list_entries(tmp_path)) == [*expected, ("preview.png", None, None)]
    assert list_entries(tmp_path, class_map={"River": "water"}) == [("b.jpg", "water", "validation")]


def test_class_named_train_is_a_class(tmp_path):
    create_files(tmp_path, ["ship/a.jpg", "train/2020/b.jpg"])
    assert list_entries(tmp_path) == [("a.jpg", "ship", None), ("b.jpg", "train", None)]


def test_flat_directories_with_split_names_are_classes_beside_others_or_if_selected(tmp_path):
    create_files(tmp_path, ["dev/a.jpg", "train/b.jpg"])
    assert list_entries(tmp_path) == [("a.jpg", None, "validation"), ("b.jpg", None, "train")]
    assert list_entries(tmp_path, class_map={"dev": "developed"}) == [("a.jpg", "developed", None)]
    create_files(tmp_path, ["water/c.jpg"])
    assert list_entries(tmp_path) == [("a.jpg", "dev", None), ("b.jpg", "train", None), ("c.jpg", "water", None)]


def test_source_trains_only_on_training_split(create_model, tmp_path):
    for seed, split in enumerate(["train", "val", "test"]):
        write_image_directory(tmp_path / split, 4 if split == "train" else 1, seed=seed)
    model = create_model(source=tmp_path, target=tmp_path).fit()
    assert list(model.config.legend.names) == list(CLASS_COLOURS)
    assert model.config.run.protocol.startswith("12 labelled")
    assert (len(model.predict()), model.evaluate().samples) == (18, 6)


def test_images_without_a_split_train_if_none_is_marked_for_training(tmp_path):
    create_files(tmp_path, {"a.jpg": "", "b.jpg": "", "labels.csv": "path,label,split\na.jpg,x,\nb.jpg,y,Test"})
    assert select_training_images(list_collection(tmp_path)).classes == ["x"]


def test_table_is_the_collection_or_labels_it(tmp_path):
    table = "filename;label;split\na.jpg;forest;train\nb;river;Val\n"
    create_files(tmp_path, {"images/a.jpg": "", "images/b.jpg": "", "images/c.jpg": "", "survey.csv": table})
    expected = [("a.jpg", "forest", "train"), ("b.jpg", "river", "validation")]
    assert list_entries(tmp_path / "survey.csv") == expected
    assert list_entries(tmp_path / "images", table=tmp_path / "survey.csv") == [*expected, ("c.jpg", None, None)]
    (tmp_path / "survey.csv").rename(tmp_path / "labels.csv")
    assert list_entries(tmp_path) == [*expected, ("c.jpg", None, None)]


@pytest.mark.parametrize("table_pattern", ["{}.csv", "{}/metadata.csv"])
def test_each_split_has_its_own_table(tmp_path, table_pattern):
    for split, label in [("train", "forest"), ("test", "river")]:
        create_files(tmp_path, {f"{split}/1.jpg": "", table_pattern.format(split): f"file_name,label\n1.jpg,{label}"})
    assert list_entries(tmp_path) == [("1.jpg", "river", "test"), ("1.jpg", "forest", "train")]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("path,label\na.jpg,0\nb.jpg,0\nc.jpg,1", ["north", "north", "south"]),
        ("path,label\na.jpg,forest\nb.jpg,river\nc.jpg,river", ["forest", "river", "river"]),
        ("path,latitude\na.jpg,46", ["north", "north", "south"]),
    ],
)
def test_class_directories_are_kept_unless_a_table_divides_one(tmp_path, table, expected):
    create_files(tmp_path, {"north/a.jpg": "", "north/b.jpg": "", "south/c.jpg": "", "metadata.csv": table})
    assert list_collection(tmp_path).classes == expected


def test_predictions_beside_the_images_are_not_their_labels(create_model, tmp_path):
    target = write_image_directory(tmp_path / "flat", 1, seed=5, flat=True)
    create_model(target=target).fit().predict().save(target / "labels.csv")
    listing = list_collection(target)
    assert (listing.classes, "holds a model's predictions" in " ".join(listing.notes)) == (None, True)
    assert all(list_collection(target, table=target / "labels.csv").classes)


def test_target_table_scores_and_does_not_train(create_model, tmp_path):
    target = write_image_directory(tmp_path / "flat", 2, seed=5, flat=True)
    (tmp_path / "truth.csv").write_text("path,label\nbeach0.png,beach\nriver1.png,river\n")
    labelled_model, model = (
        create_model(target=target, labels=tmp_path / "truth.csv").fit(),
        create_model(target=target).fit(),
    )
    assert (labelled_model.predict().probabilities == model.predict().probabilities).all()
    assert labelled_model.evaluate().samples == 2
    assert model.evaluate(zoo.Folder(target, labels=tmp_path / "truth.csv")).samples == 2
