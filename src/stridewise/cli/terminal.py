"""What the commands share: output, progress, and how trouble is reported."""

import errno
import io
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from stridewise.core.errors import Error
from stridewise.display.escaping import printable

TROUBLE = 2  # the exit status for any error; 1 is kept for "these differ"
CLOSED_PIPE = 141  # what a shell reports for a program that SIGPIPE ended
EXPECTED_ERRORS = (Error, OSError, MemoryError, ImportError)
PATIENCE = 0.5  # seconds of work before a progress bar appears
_SECONDS_PER_FRAME = 0.1


def say(text: str = "", *, color: str | None = None, bold: bool = False, err: bool = False) -> None:
    """Write lines to standard output, in colour on a terminal. Names must be `printable` first."""
    if (color or bold) and not os.environ.get("NO_COLOR"):
        text = typer.style(text, fg=color, bold=bold or None)
    try:
        typer.echo(text, sys.stderr if err else sys.stdout)
    except OSError as error:
        if os.name == "nt" and error.errno == errno.EINVAL:  # its word for a closed pipe
            raise BrokenPipeError from None
        raise


def warn(message: object) -> None:
    """Write a warning to standard error."""
    say(f"warning: {_escaped(message)}", color="yellow", err=True)


def complain(error: BaseException) -> None:
    """Write an error to standard error, as one message."""
    message = str(error) or type(error).__name__
    if isinstance(error, OSError) and error.strerror and error.filename is not None:
        message = f"{printable(error.filename)}: {error.strerror}."
    say(f"error: {_escaped(message)}", color="red", err=True)


def can_write(characters: str) -> bool:
    """Whether the encoding of standard output has these characters."""
    try:
        characters.encode(getattr(sys.stdout, "encoding", None) or "ascii")
    except UnicodeEncodeError:
        return False
    return True


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Show a passing bar on standard error, if that is a terminal and the work takes a while.

    Gives `advance(amount=1)`. Without a total the bar only shows that work goes on. Write results
    after the block.
    """
    bar = _Bar(printable(description), total)
    if sys.stderr is not None and sys.stderr.isatty():
        bar.start()
    try:
        yield bar.advance
    finally:
        bar.finished.set()
        if bar.is_alive():
            bar.join()


class _Bar(threading.Thread):
    """Waits before it draws, so that quick work neither flickers nor pays for importing Rich."""

    def __init__(self, description: str, total: float | None) -> None:
        super().__init__(daemon=True)
        self._description, self._total, self._done = description, total, 0.0
        self.finished = threading.Event()

    def advance(self, amount: float = 1) -> None:
        self._done += amount

    def run(self) -> None:
        if self.finished.wait(PATIENCE):
            return
        from rich import progress as bars
        from rich.console import Console

        with bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            console=Console(stderr=True, emoji=False),
            transient=True,
            redirect_stdout=False,
        ) as display:
            task = display.add_task(self._description, total=self._total, completed=int(self._done))
            while not self.finished.wait(_SECONDS_PER_FRAME):
                display.update(task, completed=self._done)


@contextmanager
def reporting_trouble() -> Iterator[None]:
    """Run a command so that warnings and errors are plain messages, and errors exit with 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except BrokenPipeError:
        _discard_output()
        raise typer.Exit(CLOSED_PIPE) from None
    except (typer.Exit, typer.Abort, typer.TyperException):
        raise
    except EXPECTED_ERRORS as error:
        complain(error)
        raise typer.Exit(TROUBLE) from None
    except Exception:
        traceback.print_exc()  # our own fault, which a script must not take for a difference
        raise typer.Exit(TROUBLE) from None


def _escaped(message: object) -> str:
    return "\n".join(map(printable, str(message).split("\n")))


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    warn(message)


def _discard_output() -> None:
    """Keep Python from failing again when it flushes standard output on its way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
