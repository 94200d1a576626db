"""`zoo export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from zoo.cli.options import ModelArgument, OverwriteOption

app = typer.Typer()


@app.command("export")
def export_onnx(
    model: ModelArgument,
    out: Annotated[Path, Option(help="The file to write, such as model.onnx.")],
    overwrite: OverwriteOption = False,
) -> None:
    """Write a model as one ONNX file, which runs without PyTorch."""
    from zoo.export.writer import export_model

    typer.echo(f"Wrote {export_model(model, out, overwrite=overwrite)}")
