"""The options that several commands take, and a short way to declare one."""

from typing import Annotated, Any

import typer

from stridewise.io.input_file import COMMAS
from stridewise.io.table import FORMAT_NAMES

SPEC_EXAMPLE = '"1x224x224x3 NHWC float16"'


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    """Return an option. Without `names`, it is called after its parameter."""
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


_FORMAT = f"Read as one of {FORMAT_NAMES}. By default the content decides, then the extension."
_SPEC = (
    f"What a raw file holds, as in {SPEC_EXAMPLE}; one size may be ?. "
    "For several tensors end to end, repeat it as NAME=SPEC."
)
_SKIP = "Pass over the first N lines of plain text. 0 takes a row such as 0,1,2 for values."

FormatOption = Annotated[str | None, option(_FORMAT, "FORMAT", "--format")]
SpecOption = Annotated[list[str] | None, option(_SPEC, "SPEC", "--spec")]
SkipLinesOption = Annotated[int | None, option(_SKIP, "N")]
CommaOption = Annotated[str | None, option("What commas mark in plain text.", "|".join(COMMAS))]
