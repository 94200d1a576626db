"""Compares the accuracy and CPU time of DomainAdaptationClassifier and skada on the same DINOv2 embeddings.

Requires `pip install skada skorch`. The embeddings come from the feature cache, and take minutes if it is empty.
Seed 0 is for reporting. Tune with FIRST_SEED=100.
"""

import math
import time
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import skada
import skada_peer
import torch
from measuring import FIRST_SEED, get_data_path, select_benchmarks
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from torch import nn

import zoo
from zoo.estimators import DomainAdaptationClassifier
from zoo.images.data import open_domain
from zoo.images.extraction import encode_images

DATASET_NAMES = ("ucm", "aid", "nwpu")
DEFAULTS = DomainAdaptationClassifier()


def load_embeddings(dataset_name):
    """Returns the frozen backbone's vectors (N, 768) and the class indices (N,)."""
    directory = get_data_path("images", dataset_name)
    model, images = zoo.create("source-only", source=directory), open_domain(directory).images
    vectors = encode_images(model.encoder, images, model.runtime, "Reading images").vectors.float().numpy()
    return vectors, np.array([skada_peer.get_class_index(Path(name).parent.name) for name in images.names])


def run_ours(X, y, sample_domain, **options):
    return DomainAdaptationClassifier(random_state=FIRST_SEED, device="cpu", **options).fit(X, y).predict(X[y < 0])


def run_logistic_regression(X, y, sample_domain):
    return LogisticRegression(max_iter=1000).fit(X[y >= 0], y[y >= 0]).predict(X[y < 0])


def run_shallow_peer(adapter, X, y, sample_domain):
    pipeline = skada.make_da_pipeline(adapter, LogisticRegression(max_iter=1000))
    return skada_peer.label_target(pipeline, X, y, sample_domain)


def run_deep_peer(create_method, weight, X, y, sample_domain):
    """Uses the layers, optimiser, batch size and at least the steps of our defaults."""
    torch.manual_seed(FIRST_SEED)
    network = skada_peer.PeerNetwork(nn.Sequential(nn.Linear(X.shape[1], DEFAULTS.width), nn.ReLU()), DEFAULTS.width)
    epoch_count = math.ceil(DEFAULTS.steps * DEFAULTS.batch_size / max((y >= 0).sum(), (y < 0).sum()))
    training = {
        "max_epochs": epoch_count,
        "batch_size": DEFAULTS.batch_size,
        "optimizer": torch.optim.AdamW,
        "lr": 1e-3,
    }
    return skada_peer.label_target(create_method(network, weight, **training), X, y, sample_domain)


OUR_METHODS = {
    "`alignment=None`": partial(run_ours, alignment=None),
    **{f"`{name}`": partial(run_ours, alignment=name) for name in ("coral", "dann", "mmd", "mcc", "lmmd")},
    '`lmmd`, `refiner="label-propagation"`': partial(run_ours, refiner="label-propagation"),
}
PEER_METHODS = {
    "Logistic regression": run_logistic_regression,
    "skada CORAL": partial(run_shallow_peer, skada.CORALAdapter()),
    "skada subspace alignment": partial(run_shallow_peer, skada.SubspaceAlignmentAdapter(n_components=64)),
    "skada optimal transport": partial(run_shallow_peer, skada.OTMappingAdapter()),
    "skada deep CORAL": partial(run_deep_peer, skada_peer.create_deep_coral, 100),
    "skada DANN": partial(run_deep_peer, skada_peer.create_dann, 0.1),
}
"""The deep methods have the best of a few weights on UC Merced and NWPU, with seed 100. skada's default is 1."""


def print_row(name, run_method, embeddings):
    """Prints the accuracy on each pair of `embeddings`, their mean, and the mean CPU time to fit and predict."""
    accuracies, seconds = [], []
    for (source, source_labels), (target, true_labels) in permutations(embeddings, 2):
        source, target = map(StandardScaler().fit(source).transform, (source, target))
        start_time = time.process_time()
        labels = run_method(*skada_peer.stack_domains(source, source_labels, target))
        seconds.append(time.process_time() - start_time)
        accuracies.append(100 * np.mean(labels == true_labels))
    cells = " | ".join(f"{value:.1f}" for value in (*accuracies, np.mean(accuracies)))
    print(f"| {name} | {cells} | {np.mean(seconds):.1f} s |", flush=True)


if __name__ == "__main__":
    groups = select_benchmarks(__doc__, {"ours": OUR_METHODS, "peers": PEER_METHODS})
    all_embeddings = [load_embeddings(name) for name in DATASET_NAMES]
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for methods in groups:
            for method_name, method in methods.items():
                print_row(method_name, method, all_embeddings)
