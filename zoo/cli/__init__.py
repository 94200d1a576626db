"""The `zoo` command. Subcommands import their dependencies lazily, so that help and listings load no torch."""

import gc
import logging
import signal
import sys

import typer

from zoo.cli import bench, catalogue, evaluate, export, fit, predict, publish, sample, scaffold, suggest
from zoo.cli.group import SingleValueGroup
from zoo.core import distributed
from zoo.core.errors import ZooError

app = typer.Typer(
    cls=SingleValueGroup,
    help="Classify remote-sensing imagery across sensors and scenes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command_module in (fit, predict, sample, evaluate, suggest, bench, catalogue, export, publish, scaffold):
    app.add_typer(command_module.app)


def main() -> None:
    """Runs the command in `sys.argv`. A `ZooError` or `OSError` ends it with one message and exit status 1."""
    # Importing torch allocates several hundred thousand objects. At the default threshold, the garbage collector
    # spends about a second scanning them.
    gc.set_threshold(100_000)
    _configure_logging()
    is_distributed = distributed.get_world_size() > 1
    if is_distributed:
        # When a process fails, torchrun sends SIGTERM to the others. SystemExit lets their cleanup handlers run.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(f"Error: {distributed.PEER_STOPPED_MESSAGE}"))
    try:
        app(prog_name="zoo")
    except (ZooError, OSError) as error:
        if is_distributed:  # A SIGTERM that arrives while Python prints the message would discard it.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sys.exit(f"Error: {error}")


def _configure_logging() -> None:
    """Prints the package's log records to standard error, on rank 0 only."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("Note: %(message)s"))
    handler.addFilter(lambda _: distributed.get_rank() == 0)
    log = logging.getLogger("zoo")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
