"""Writing a run directory from finished results. Nothing here trains or predicts."""

import itertools
import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.cards.checkpoint import Checkpoint
from zoo.cards.files import CHECKPOINT_FILES, CONFIG_FILE, REPORT_FILES, RESULT_FILES, RUN_FILES, SUGGESTIONS_STEM
from zoo.core.io.atomic import check_writable, stage_directory
from zoo.core.io.location import get_file_identity
from zoo.core.io.sidecars import SQLITE_SUFFIXES
from zoo.core.metrics import Metrics
from zoo.models.inputs import check_inputs_preserved
from zoo.report.page import ReportMetadata

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class RunReport(ABC):
    """The results that `zoo fit` writes beside the checkpoint. Every rank computes them, and rank 0 writes them."""

    metadata: ReportMetadata
    metrics: Metrics | None

    @property
    @abstractmethod
    def extra_metrics(self) -> dict[str, Any]:
        """The task's own entries of metrics.json."""

    @abstractmethod
    def write_predictions(self, output_directory: Path) -> None: ...

    @abstractmethod
    def render_html(self) -> str: ...


def check_output_directory(output_directory: Path, with_report: bool, overwrite: bool) -> None:
    """Raises if a run could not be written there. Call it before computing the results."""
    check_writable(output_directory, RUN_FILES if with_report else CHECKPOINT_FILES, overwrite)


def write_run(
    output_directory: Path,
    checkpoint: Checkpoint,
    local_files: Mapping[str, bytes],
    report: RunReport | None,
    inputs: Sequence[Path],
    overwrite: bool,
) -> None:
    """Writes the files atomically. `local_files` are never published, and `inputs` are never replaced."""
    # Another checkpoint's run is removed entirely, so that its map and report are not mistaken for this model's.
    replaces_run = (output_directory / CONFIG_FILE).exists() and not checkpoint.is_saved_in(output_directory)
    result_names = REPORT_FILES + RESULT_FILES[checkpoint.config.recipe.task] if report else ()
    file_names = RUN_FILES if replaces_run else CHECKPOINT_FILES + result_names
    check_inputs_preserved(inputs, output_directory, file_names)
    with stage_directory(output_directory, file_names, overwrite) as staging_directory:
        if report:
            _write_report(report, staging_directory)
        for name, content in {**checkpoint.render_files(), **local_files}.items():
            (staging_directory / name).write_bytes(content)
    if replaces_run:
        _rename_suggestions(output_directory, inputs)


def _write_report(report: RunReport, output_directory: Path) -> None:
    report.write_predictions(output_directory)
    (output_directory / "report.html").write_text(report.render_html(), encoding="utf-8")
    scores = (report.metrics.to_dict() if report.metrics else {}) | report.extra_metrics
    run = {"method": report.metadata.method, "recipe": report.metadata.recipe_name, "notes": report.metadata.notes}
    (output_directory / "metrics.json").write_text(json.dumps(scores | run, indent=2) + "\n")


def _rename_suggestions(output_directory: Path, inputs: Sequence[Path]) -> None:
    """Renames the replaced run's suggestions, which may hold labels. Those among `inputs` keep their paths."""
    input_identities = set(map(get_file_identity, inputs))
    for path in sorted(output_directory.iterdir()):
        if (
            re.fullmatch(rf"{SUGGESTIONS_STEM}(-\d+)?\.(gpkg|csv|html)", path.name)
            and get_file_identity(path) not in input_identities
        ):
            candidates = (path.with_name(f"replaced-run-{number}-{path.name}") for number in itertools.count(1))
            new_path = next(candidate for candidate in candidates if not candidate.exists())
            for suffix in ("", *SQLITE_SUFFIXES):  # Saved edits may be in any of these files.
                if (source := Path(f"{path}{suffix}")).exists():
                    source.rename(f"{new_path}{suffix}")
            log.warning(
                "%s belongs to the replaced run and may hold labels. It was renamed to %s.", path, new_path.name
            )
