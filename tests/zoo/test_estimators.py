import numpy as np
import pytest
import torch
from sklearn.datasets import make_moons
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import zoo
from zoo.estimators import DomainAdaptationClassifier

QUICK_OPTIONS = {"steps": 10, "width": 32, "learning_rate": 0.05, "random_state": 0}


@pytest.fixture(scope="module")
def table():
    """Returns X, y with −1 for the target, and the true labels. The target is shifted."""
    rng, true_labels = np.random.default_rng(0), np.tile([3, 5, 8], 80)
    centres = {3: (0, 0), 5: (4, 0), 8: (0, 4)}
    X = np.array([centres[label] for label in true_labels]) + rng.normal(0, 0.4, (240, 2))
    X[120:] += (1, 0)
    return X, np.where(np.arange(240) < 120, true_labels, -1), true_labels


@pytest.mark.filterwarnings("ignore:y holds only -1 and 1")
@parametrize_with_checks([DomainAdaptationClassifier(**QUICK_OPTIONS)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", [part.name for part in zoo.list_parts("alignment")])
def test_every_alignment_changes_the_model(name, table):
    X, y, _ = table
    adapted, baseline = (
        DomainAdaptationClassifier(name, weight=weight, **QUICK_OPTIONS | {"steps": 3}).fit(X, y) for weight in (1, 0)
    )
    assert adapted.classes_.tolist() == [3, 5, 8]
    assert np.abs(adapted.predict_proba(X) - baseline.predict_proba(X)).max() > 0


@pytest.mark.parametrize(("options", "shift"), [({}, 0.6), ({"alignment": None, "refiner": "label-propagation"}, 0.4)])
def test_adaptation_corrects_a_shift(options, shift):
    (source, source_labels), (target, true_labels) = (make_moons(200, noise=0.05, random_state=seed) for seed in (0, 1))
    target[:, 1] += shift
    X, y = np.vstack([source, target]), np.r_[source_labels, np.full(200, -1)]
    baseline, adapted = (
        DomainAdaptationClassifier(width=64, random_state=0, **settings).fit(X, y).score(target, true_labels)
        for settings in ({"alignment": None}, options)
    )
    assert adapted > baseline + 0.05


def test_grid_search_over_a_pipeline_scores_labelled_rows_only(table):
    X, y, _ = table
    pipeline = make_pipeline(PCA(), DomainAdaptationClassifier(**QUICK_OPTIONS))
    grid = {"domainadaptationclassifier__alignment": ["coral", {"name": "dann", "hidden": 8}]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.9
    assert set(search.predict(X)) == {3, 5, 8}


@pytest.mark.parametrize("dtype", [object, str])
def test_string_labels_keep_their_names(dtype, table):
    X, y, _ = table
    names = np.array([{3: "crop", 5: "forest", 8: "water"}.get(label, -1) for label in y], dtype)
    classifier = DomainAdaptationClassifier(None, **QUICK_OPTIONS).fit(X, names)
    assert classifier.classes_.tolist() == ["crop", "forest", "water"]
    assert classifier.score(X, names) > 0.9


def test_minus_one_and_one_alone_are_two_classes(table):
    X, _, true_labels = table
    with pytest.warns(UserWarning, match="two classes"):
        classifier = DomainAdaptationClassifier(**QUICK_OPTIONS).fit(X, np.where(true_labels == 8, 1, -1))
    assert classifier.classes_.tolist() == [-1, 1]


def test_fit_preserves_the_global_random_state(table):
    state = torch.get_rng_state()
    DomainAdaptationClassifier(**QUICK_OPTIONS).fit(*table[:2])
    assert torch.equal(state, torch.get_rng_state())


def test_alignment_with_branches_needs_a_matching_head(table):
    alignment = {"name": "head-game", "term": "disagreement"}
    with pytest.raises(zoo.ZooError, match="two-head"):
        DomainAdaptationClassifier(alignment, **QUICK_OPTIONS).fit(*table[:2])
    DomainAdaptationClassifier(alignment, head="two-head", **QUICK_OPTIONS).fit(*table[:2])


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [({"alignment": "lmdd"}, "Did you mean 'lmmd'"), ({"steps": -1}, "steps"), ({"head": "svm"}, "does not work")],
)
def test_invalid_parameter_is_named(options, expected_message, table):
    with pytest.raises(zoo.ZooError, match=expected_message):
        DomainAdaptationClassifier(**options).fit(*table[:2])


@pytest.mark.parametrize("source_label", [-1, 5])
def test_fewer_than_two_classes_are_rejected(source_label, table):
    X, y, _ = table
    with pytest.raises(zoo.ZooError, match="at least two classes"):
        DomainAdaptationClassifier().fit(X, np.where(y == -1, -1, source_label))
