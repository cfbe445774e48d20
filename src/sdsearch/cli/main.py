"""The entry point: finds commands, and turns errors and Ctrl-C into messages."""

import importlib
import os
import sys
import threading

import click

from sdsearch.errors import SdsearchError, UsageError
from sdsearch.version import __version__

COMMANDS = {
    "init": "build",
    "build-workspaces": "build",
    "check": "check",
    "fit": "diagnose",
    "limits": "frequentist",
    "cls": "frequentist",
    "p0": "frequentist",
    "interval": "frequentist",
    "bayes": "bayes",
    "coverage": "diagnose",
    "plot": "publish",
    "report": "publish",
    "export": "publish",
    "store": "store",
}
"""Each command's module, in workflow order. A module imports the API only when it runs."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"sdsearch.cli.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise click.UsageError(str(error)) from error
        except SdsearchError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="sdsearch")
def cli() -> None:
    """Set limits on pyhf workspaces, with toys that take seconds."""


def main() -> None:
    """Run the command in a thread, so that Ctrl-C is answered even inside compiled code."""
    # Our threads already fill the cores; BLAS's would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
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
    raise outcome[0]
