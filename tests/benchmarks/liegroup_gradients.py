"""Compares the loss terms of the Lie-group `paper` recipe at initialisation, on batches of UC Merced and AID.

For each term, it prints the value, the value if both batches are from UC Merced, and the norm of the unweighted
gradient on the backbone. A discrepancy whose two values are alike measures sampling noise, and no domain shift.
"""

import numpy as np
import torch
from measuring import FIRST_SEED, create_parser, get_data_path
from PIL import Image

import zoo
from zoo.images.module import build_classifier, build_encoder
from zoo.images.preprocessing import resize_image
from zoo.registry.assembly import ModelBuilder
from zoo.registry.overrides import apply_overrides, load_method_recipe

BACKBONES = {"liegroup": "liegroup", "ResNet-18": {"name": "timm/resnet18.tv_in1k", "size": 96}}
TERMS = ("cross-entropy", "lgmmd", "lgcmmd", "lgmmd-features", "lgcmmd-features", "lmmd")
BATCH_COUNT, CLASS_COUNT = 3, 8


def measure_terms(backbone_config):
    """Returns term name → a (value, same-domain value, gradient norm) row for each batch."""
    rng = np.random.default_rng(FIRST_SEED)
    torch.manual_seed(FIRST_SEED)
    recipe = apply_overrides(load_method_recipe("liegroup", "paper"), {"backbone": backbone_config})
    builder = ModelBuilder(recipe)
    backbone = builder.build_backbone(3)
    backbone.fetch_weights()
    encoder = build_encoder(builder, recipe, backbone)
    classifier = build_classifier(builder, recipe, backbone, encoder, CLASS_COUNT).train()

    def compute_outputs(dataset_name):
        directories = sorted(get_data_path("images", dataset_name).iterdir())
        paths = rng.choice(sorted(path for d in directories for path in d.iterdir()), recipe.training.batch, False)
        size, _, _, interpolation = classifier.preprocessing
        images = torch.stack([resize_image(Image.open(path), size, interpolation) for path in paths]) / 255
        vectors, grids = encoder(images)
        if not classifier.mean.any():  # The first source batch stands in for the source.
            classifier.fit_statistics(vectors)
        batch = classifier.create_batch(images, vectors, grids)
        batch.labels = torch.tensor([directories.index(path.parent) for path in paths])
        return classifier.network(batch)

    rows = {name: [] for name in TERMS}
    for _ in range(BATCH_COUNT):
        source, other_source, target = map(compute_outputs, ("ucm", "ucm", "aid"))
        for name, term_rows in rows.items():
            if name == "cross-entropy":
                loss = same_domain_loss = zoo.build("loss", name)(source)
            else:
                alignment = zoo.build("alignment", name)
                loss, same_domain_loss = alignment(source, target, 1), alignment(source, other_source, 1)
            gradients = torch.autograd.grad(loss, list(backbone.parameters()), retain_graph=True)
            term_rows.append([loss.item(), same_domain_loss.item(), torch.nn.utils.get_total_norm(gradients).item()])
    return rows


if __name__ == "__main__":
    create_parser(__doc__).parse_args()
    for backbone_name, config in BACKBONES.items():
        for term_name, values in measure_terms(config).items():
            print(backbone_name, term_name, np.mean(values, 0).round(2), flush=True)
