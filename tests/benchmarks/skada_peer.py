"""skada's deep methods, and the aerial datasets with common class indices. Requires `pip install skada skorch`."""

import re

import numpy as np
from measuring import get_data_path
from skada.deep import DANN, DeepCoral
from skada.deep.modules import DomainClassifier
from torch import nn

CLASS_PATTERNS = ("agri|farm", "beach", "dense", "forest", "medium", "parking", "river", "sparse")
"""Each matches one class directory in every dataset."""


class PeerNetwork(nn.Module):
    """`features`, whose output skada aligns, and a linear head."""

    def __init__(self, features, width):
        super().__init__()
        self.features, self.head = features, nn.Linear(width, len(CLASS_PATTERNS))

    def forward(self, x, sample_weight=None):
        return self.head(self.features(x))


def get_class_index(directory_name):
    return next(index for index, pattern in enumerate(CLASS_PATTERNS) if re.search(pattern, directory_name.lower()))


def list_images(dataset_name, count_per_class=None, seed=0):
    """Returns the paths and class indices of a random sample of each class, or by default of all images."""
    rng, directories = np.random.default_rng(seed), sorted(get_data_path("images", dataset_name).glob("*/"))
    paths = [
        path for directory in directories for path in rng.permutation(sorted(directory.iterdir()))[:count_per_class]
    ]
    return paths, np.array([get_class_index(path.parent.name) for path in paths])


def create_deep_coral(network, weight, **training):
    return DeepCoral(network, "features", reg=weight, train_split=None, verbose=0, **training)


def create_dann(network, weight, **training):
    """skada's default discriminator ends in a softmax over one output, which is constant, so this uses a sigmoid."""
    discriminator = DomainClassifier(network.head.in_features)
    discriminator.classifier[-1] = nn.Sigmoid()
    return DANN(network, "features", weight, discriminator, train_split=None, verbose=0, **training)


def stack_domains(source, source_labels, target):
    """Returns X, y and skada's `sample_domain`. The target's label is −1."""
    target_labels = np.full(len(target), -1)
    sample_domain = np.r_[np.ones_like(source_labels), target_labels]
    return np.concatenate([source, target]), np.r_[source_labels, target_labels], sample_domain


def label_target(estimator, X, y, sample_domain):
    """Fits a skada estimator, and returns its labels for the target rows."""
    estimator.fit(X, y, sample_domain=sample_domain)
    return estimator.predict(X[y < 0], sample_domain=sample_domain[y < 0])
