"""Separates the effects of the Lie-group model's parts in a short fine-tuning of a pretrained ResNet-18.

The source is UC Merced, and the target is every fourth image of AID. All variants have the same training settings.
"""

from measuring import FIRST_SEED, create_parser, get_data_path, map_in_parallel

import zoo

TRAINING = {"batch": 16, "lr": 0.01, "backbone_lr": 0.1, "momentum": 0.9, "schedule": "inverse"}
VARIANTS = {
    "source-only": ("source-only", {}),
    "source-only with whitening": ("source-only", {"norm": "switchable-whitening"}),
    "liegroup without alignment": ("liegroup", {"alignment": None}),
    "liegroup aligning the map": ("liegroup", {"alignment": {"marginal": "lgmmd", "conditional": "lgcmmd"}}),
    "liegroup": ("liegroup", {}),
}


def measure_accuracy(variant, step_count, image_size, seed):
    method, overrides = VARIANTS[variant]
    target = [(path, path.parent.name) for path in sorted(get_data_path("images", "aid").glob("*/*"))[::4]]
    model = zoo.create(
        method,
        target,
        source=get_data_path("images", "ucm"),
        recipe="paper",
        backbone={"name": "timm/resnet18.tv_in1k", "size": image_size},
        training=TRAINING | {"steps": step_count},
        **overrides,
    )
    return model.fit(seed=seed).evaluate().oa


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--size", type=int, default=64, help="the height and width of the images")
    arguments = parser.parse_args()
    calls = [(variant, arguments.steps, arguments.size, FIRST_SEED) for variant in VARIANTS]
    for variant, accuracy in zip(VARIANTS, map_in_parallel(measure_accuracy, calls), strict=True):
        print(f"| {variant} | {accuracy:.1f} |")
