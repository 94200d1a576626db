"""Fitting, scoring and timing one benchmark run."""

import traceback
from time import perf_counter

from zoo.api.factory import create
from zoo.bench.cost import describe_hardware, measure_cost
from zoo.bench.results import ResultStore, RunResult
from zoo.bench.runs import BenchmarkRun, get_split_options
from zoo.core.errors import ZooError
from zoo.core.notebook import encode_data_uri
from zoo.core.pixels.scene import Scene
from zoo.registry.overrides import ReplacementDict
from zoo.report.page import escape_surrogates


def execute_run(run: BenchmarkRun, store: ResultStore) -> None:
    """Writes the result of `run`, or its error, to `store`. A run that already has a result is skipped."""
    if store.read_result(run.key):
        return
    try:
        result = measure_run(run)
    except Exception as error:  # No error in one method may stop the other runs.
        store.write_failure(run.key, str(error) if isinstance(error, ZooError) else repr(error), traceback.format_exc())
    else:
        store.write_result(run.key, result)


def measure_run(run: BenchmarkRun) -> RunResult:
    """Fits the model of `run`, and returns its scores, cost and timings."""
    task = run.task
    model = create(
        run.method,
        task.target,
        labels=task.labels,
        source=[Scene(source.data, source.labels) if source.labels else source.data for source in task.source],
        recipe=run.recipe_name,
        class_map=task.class_map,
        settings={
            key: ReplacementDict(value) if isinstance(value, dict) else value
            for key, value in run.recipe.model_dump().items()
        },
        device=run.device,
    )
    start_time = perf_counter()
    model.fit(seed=run.seed, train_mask=task.train_mask, test_mask=task.test_mask, **get_split_options(task))
    fit_end_time = perf_counter()
    assessment = model.assess()
    predict_end_time = perf_counter()
    assert model.config.run is not None
    unrefined_metrics = assessment.before_refiner or assessment.metrics
    return RunResult(
        method=run.method,
        recipe_name=run.recipe_name,
        recipe=model.config.recipe.model_dump(mode="json"),
        seed=run.seed,
        protocol=model.config.run.protocol,
        notes=tuple(map(escape_surrogates, model.notes)),
        figures={
            **assessment.metrics.headline(),
            **{f"unrefined_{name}": value for name, value in unrefined_metrics.headline().items()},
            "samples": assessment.metrics.samples,
            "in_training_window": assessment.in_training_window,
            **measure_cost(model),
            "fit_seconds": fit_end_time - start_time,
            "predict_seconds": predict_end_time - fit_end_time,
        },
        refined=assessment.before_refiner is not None,
        criteria=model.criteria() if run.needs_leave_out or run.recipe.task == "images" else {},
        confusion=assessment.metrics.confusion.tolist(),
        legend=model.config.legend,
        pictures={name: encode_data_uri(image) for name, image in assessment.pictures.items()},
        hardware=describe_hardware(model.runtime.device),
    )
