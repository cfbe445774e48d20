"""The entry point: finds commands, and turns errors and Ctrl-C into messages."""

import gc
import importlib
import os
import sys
import threading

import click

from sdsearch.errors import SdsearchError, UsageError, command_line
from sdsearch.version import __version__

COMMANDS = {
    "init": "cli.build",
    "build-workspaces": "cli.build",
    "check": "cli.check",
    "combine": "cli.combine",
    "fit": "api.fit",
    "limits": "api.frequentist",
    "cls": "api.frequentist",
    "p0": "cli.p0",
    "discovery": "api.discovery",
    "interval": "api.frequentist",
    "bayes": "cli.bayes",
    "coverage": "api.coverage",
    "plot": "cli.publish",
    "report": "cli.publish",
    "export": "cli.publish",
    "store": "cli.store",
}
"""The module with each command or public function, in workflow order. None imports NumPy."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from sdsearch.cli.options import command_for

        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"sdsearch.{COMMANDS[cmd_name]}")
        found = getattr(module, cmd_name.replace("-", "_"))
        return found if isinstance(found, click.Command) else command_for(found)

    def invoke(self, ctx: click.Context) -> object:
        with command_line():
            try:
                return super().invoke(ctx)
            except UsageError as error:
                raise click.UsageError(str(error)) from error
            except SdsearchError as error:
                raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="sdsearch")
def cli() -> None:
    """Set limits on pyhf workspaces and Combine datacards, with toys that take seconds."""


def main() -> None:
    """Run the command in a thread, so that Ctrl-C is answered even inside compiled code."""
    # Our threads already fill the cores; BLAS's would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # After Ctrl-C, joblib's helper process would warn of each thing that it tidies away.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    # Imports make many lasting objects, which the collector would search again and again.
    gc.set_threshold(300_000)
    outcome: list[BaseException] = []

    def run() -> None:
        try:
            cli(prog_name="sdsearch")
        except BaseException as error:
            outcome.append(error)

    thread = threading.Thread(target=run, daemon=True)
    try:
        thread.start()
        thread.join()
    except KeyboardInterrupt:
        show_cursor = "\x1b[?25h" if sys.stderr.isatty() else ""
        os.write(2, f"{show_cursor}\nInterrupted. Run the same command to resume.\n".encode())
        os._exit(130)
    gc.freeze()  # This spares a last search as Python exits.
    raise outcome[0]
