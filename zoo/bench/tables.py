"""Writing a summary as JSON, CSV, Markdown, LaTeX and an HTML page with the maps."""

import json
from pathlib import Path
from typing import Any

from zoo.bench.layout import PUBLISHED_RECIPE, build_sections
from zoo.bench.summary import SuiteSummary, SummaryRow
from zoo.cards.card import escape_markdown, replace_unprintable
from zoo.core.errors import ZooError
from zoo.core.io.atomic import check_writable, stage_directory
from zoo.core.io.tables import write_csv
from zoo.report.page import create_template_environment, escape_surrogates

TABLE_EXTENSIONS = ("json", "csv", "md", "tex", "html")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # At the start of a row, these would be parsed as options of the preceding \\.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": "$<$", ">": "$>$", "±": r"$\pm$", "≤": r"$\le$", "→": r"$\to$", "−": "$-$"}
)


def reserve_table_files(output_directory: Path, name: str) -> None:
    """Creates the marker file that allows the tables to be replaced. Raises if an unrelated file has a table's name."""
    file_names = _list_file_names(name)
    check_writable(output_directory, file_names, overwrite=True)
    if not (marker_path := output_directory / f".{name}.tables").exists():
        for path in (output_directory / file_name for file_name in file_names):
            if path.exists():
                raise ZooError(
                    f"{path} exists, and is not one of a suite's tables. "
                    "Give another --name or --out (name=..., out=...)."
                )
        output_directory.mkdir(parents=True, exist_ok=True)
        marker_path.touch()


def write_tables(summary: SuiteSummary, output_directory: Path, name: str, command: str) -> None:
    """Atomically replaces the table files called `name` in `output_directory`. They record `command`."""
    hardware = sorted({run.result.hardware for run in summary.finished})
    metadata = {"title": summary.suite.title, "about": summary.suite.about, "command": command, "hardware": hardware}
    records = _build_records(summary)
    context = metadata | {"sections": list(build_sections(summary))}
    texts = {
        "json": json.dumps(metadata | {"rows": records} | _build_run_records(summary), indent=2, default=str),
        **{extension: _render_template(extension, context) for extension in ("md", "tex", "html")},
    }
    with stage_directory(output_directory, _list_file_names(name), True) as staging_directory:
        header = list(dict.fromkeys(key for record in records for key in record))
        rows = ([record.get(key, "") for key in header] for record in records)
        write_csv(staging_directory / f"{name}.csv", header, rows)
        for extension, text in texts.items():
            (staging_directory / f"{name}.{extension}").write_text(escape_surrogates(text) + "\n", encoding="utf-8")


def _list_file_names(name: str) -> list[str]:
    return [f"{name}.{extension}" for extension in TABLE_EXTENSIONS]


def _build_records(summary: SuiteSummary) -> list[dict[str, Any]]:
    """Returns the rows of the CSV and JSON tables: the measured results, then the published ones."""
    published_records = [
        {"task": task, "label": label, "recipe": PUBLISHED_RECIPE, **published.model_dump(exclude_none=True)}
        for task, published_results in summary.suite.published.items()
        for label, published in published_results.items()
    ]
    return [*(_build_row_record(summary, row) for row in summary.rows), *published_records]


def _build_row_record(summary: SuiteSummary, row: SummaryRow) -> dict[str, Any]:
    record: dict[str, Any] = {"task": row.task, "label": row.label, "method": row.method, "recipe": row.recipe_name}
    record["seeds"] = len(row.runs)
    for metric in dict.fromkeys(metric for run in row.runs.values() for metric in run.result.figures):
        record[metric], record[f"{metric}_sd"] = row.compute_statistics(metric) or (None, None)
    record |= {f"{metric}_p": summary.compute_p_value(row, metric) for metric in ("oa", "unrefined_oa")}
    return {key: value for key, value in record.items() if value is not None}


def _build_run_records(summary: SuiteSummary) -> dict[str, Any]:
    """Returns the JSON table's "runs" and "unfinished". They include the sweep candidates that were not selected."""
    selected_ids = {id(run.entry) for row in summary.rows for run in row.runs.values()}
    finished = [
        {
            "task": entry.task,
            "label": entry.label,
            "seed": result.seed,
            "key": entry.run.key,
            "swept": entry.sweep_values,
            "in_table": id(entry) in selected_ids,
            "criteria": result.criteria,
            **result.figures,
        }
        for entry, result in summary.finished
    ]
    unfinished = [{"run": str(entry), "error": message} for entry, message in summary.unfinished]
    return {"runs": finished, "unfinished": unfinished}


def _render_template(extension: str, context: dict[str, Any]) -> str:
    environment = create_template_environment("zoo.bench", "zoo.report", autoescape=extension == "html")
    environment.filters |= {"line": replace_unprintable, "md": escape_markdown, "tex": _escape_latex}
    return environment.get_template(f"tables.{extension}.jinja").render(context).rstrip()


def _escape_latex(text: str) -> str:
    return replace_unprintable(text).translate(LATEX_ESCAPES)
