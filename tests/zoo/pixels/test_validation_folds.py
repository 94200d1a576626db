import numpy as np
from samples import make_scene
from scipy import ndimage

import zoo
from zoo.core.pixels.neighbours import group_near_labels
from zoo.core.pixels.patches import group_connected_pixels
from zoo.core.raster.labels import Labels


def test_groups_match_8_connected_components():
    raster = np.random.default_rng(0).integers(0, 4, (20, 17))
    rows, cols = raster.nonzero()
    groups = group_connected_pixels(Labels(rows, cols, raster[rows, cols], np.arange(len(rows))))
    expected = sum(ndimage.label(raster == class_id, np.ones((3, 3)))[0] * 1000**class_id for class_id in (1, 2, 3))
    assert np.array_equal(groups[:, None] == groups, expected[rows, cols][:, None] == expected[rows, cols])


def test_adjacent_polygons_stay_separate_and_adjacent_point_is_merged():
    labels = Labels(np.zeros(5, int), np.arange(5), np.ones(5, int), np.array([7, 7, 3, 3, 9]))
    groups = group_connected_pixels(labels)
    assert groups[0] == groups[1] != groups[2] == groups[3] == groups[4]


def test_cross_validation_does_not_leak_patches_across_folds():
    """Adjacent patches alternate in class, so the nearest label outside a pixel's patch is mostly wrong."""
    cube, _ = make_scene(size=(4, 60))
    labels = np.tile(np.arange(60) // 5 % 2 + 1, (4, 1))
    metrics = zoo.create("nearest-label", cube, labels=labels).fit().evaluate()
    assert (metrics.cross_validated, metrics.samples) == (True, 240)
    assert metrics.oa < 50


def create_points(positions, class_ids):
    positions, indices = np.unique(positions, axis=0, return_index=True)
    return Labels(*positions.T, np.asarray(class_ids)[indices], np.arange(len(indices)))


def test_clusters_of_points_are_grouped_by_class():
    centres = np.array([(50, 50), (60, 400), (420, 80), (450, 450), (53, 51), (250, 250)])
    offsets = np.array([(0, 0), (0, 9), (8, 3), (14, 10)])
    labels = create_points((centres[:, None] + offsets).reshape(-1, 2), np.repeat([1, 1, 1, 1, 2, 2], 4))
    groups = group_near_labels(labels, (500, 500))
    assert np.unique(groups, return_counts=True)[1].tolist() == [4] * 6
    assert all(len(set(labels.ids[groups == group])) == 1 for group in groups)


def test_random_points_stay_separate_and_a_compact_class_can_still_be_scored():
    rng = np.random.default_rng(0)
    positions = np.concatenate([rng.integers(0, 500, (90, 2)), np.mgrid[100:112:3, 100:112:3].reshape(2, -1).T])
    labels = create_points(positions, [*np.arange(90) % 3, *[3] * 16])
    groups = group_near_labels(labels, (500, 500))
    assert len(set(groups[labels.ids < 3])) > 85
    assert len(set(groups[labels.ids == 3])) > 1


def test_cross_validation_does_not_leak_clusters_of_points_across_folds():
    """Neighbouring clusters alternate in class, so the nearest label outside a point's cluster is mostly wrong."""
    cube, _ = make_scene(size=(90, 240), bands=3)
    labels = np.zeros(cube.shape[:2], int)
    for index in range(12):
        labels[0:4:2, 20 * index : 20 * index + 4 : 2] = index % 2 + 1
    metrics = zoo.create("nearest-label", cube, labels=labels).fit().evaluate()
    assert metrics.samples == 48
    assert metrics.oa < 50
