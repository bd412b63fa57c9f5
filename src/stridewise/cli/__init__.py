"""The `stridewise` command. Each subcommand is a function, in a module of the same name."""

import gc
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import stridewise as sw
from stridewise.cli.terminal import reporting_trouble, say
from stridewise.core.collector import collector_paused

COMMANDS = ("ls", "show", "convert", "run", "diff", "info")


class _Commands(TyperGroup):
    """Imports only the subcommand that is asked for, so that `ls` does not wait for `diff`."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        single = typer.Typer(add_completion=False, rich_markup_mode=None)
        with collector_paused():
            module = import_module(f"{__name__}.{cmd_name}")
            single.command(cmd_name)(getattr(module, cmd_name))
            command = typer.main.get_command(single)
            if gc.get_freeze_count():  # by `main`, so the process is ours
                gc.freeze()
        return command

    def invoke(self, ctx: Any) -> Any:
        with reporting_trouble():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"stridewise {sw.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """List, show, convert and compare files of tensors, and run ONNX models.

    The exit status is 0 for success, 1 when diff finds a difference, and 2 for any trouble.
    """


def main() -> None:
    """Run the command line, and exit."""
    gc.freeze()  # or the collector walks all that was imported, again and again
    try:
        # Typer would match a pattern for tensors, such as `--name "*"`, against files.
        app(prog_name="stridewise", windows_expand_args=False)
    finally:
        gc.freeze()  # and on exit, all that the command imported and made
