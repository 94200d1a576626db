import zoo

SEPARABLE_NET = zoo.Method(
    task="pixels",
    recipes={
        "fast": {
            "features": "context",
            "mapping": "mapping",
            "backbone": {"name": "separable", "width": 48},
            "dense": True,
            "sampler": "tempered",
            "objective": {
                "target": {"part": "cross-entropy", "on": "target"},
                "source": {"part": "cross-entropy", "on": "source", "weight": 0.3},
                "alignment": {"part": "moments", "on": "both", "start": 0.5, "ramp": True},
            },
            "training": {"steps": 200, "batch": 32, "optimizer": "adamw", "lr": 0.01, "schedule": "one-cycle"},
        },
    },
)
