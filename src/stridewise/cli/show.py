"""`stridewise show`: the values in a file, their statistics, or a picture of them."""

from typing import Annotated, Any

import typer

from stridewise.cli.inputs import fetch, open_described, parse_specs, select, shortfall
from stridewise.cli.options import CommaOption, FormatOption, SkipLinesOption, SpecOption, option
from stridewise.cli.terminal import can_write, progress, say, warn
from stridewise.core.errors import ArgumentError
from stridewise.display.escaping import printable
from stridewise.display.grids import EDGE_ITEMS, PRECISION, THRESHOLD
from stridewise.display.sheets import plot_channels
from stridewise.display.summary import ASCII_BARS, BARS
from stridewise.display.text import Style, to_text
from stridewise.io.input_file import Dialect, Hints
from stridewise.io.listing import TensorFile
from stridewise.io.records import Stored


def show(
    path: Annotated[str, typer.Argument(metavar="FILE", help="A file of tensors.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help="Which tensors; * and ? are wildcards."),
    ] = None,
    style: Annotated[
        Style | None,
        option("By default, a summary of each tensor, and the channels of a lone one."),
    ] = None,
    index: Annotated[
        str | None, option('Show a part, by logical axes: "0, 3, :8, -4:".', "INDEX")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Leave no value out.")] = False,
    edge_items: Annotated[
        int, typer.Option(min=1, metavar="N", help="Keep this many at each end of a long axis.")
    ] = EDGE_ITEMS,
    precision: Annotated[
        int, typer.Option(min=0, metavar="N", help="Digits after the point.")
    ] = PRECISION,
    plot: Annotated[str | None, option("Also draw the channels into this picture.", "PNG")] = None,
    spec: SpecOption = None,
    format: FormatOption = None,
    skip_lines: SkipLinesOption = None,
    comma: CommaOption = None,
) -> None:
    """Print the values and statistics of tensors.

    \b
    Examples:
      stridewise show model.safetensors
      stridewise show model.safetensors conv1.weight --index 0
      stridewise show out.raw --spec "1x56x56x64 NHWC float16" --style pixels
      stridewise show out.npy --plot out.png
    """
    options: dict[str, Any] = {
        "precision": precision,
        "threshold": None if everything else THRESHOLD,
        "edge_items": edge_items,
    }
    hints = Hints(parse_specs(spec), dialect=Dialect(skip_lines, comma))
    with open_described(path, format, hints) as file:
        chosen = select(file, names)
        if plot is not None and len(chosen) > 1:
            raise ArgumentError(f"--plot draws one tensor, not {len(chosen)}. Name it.")
        if style is None and len(chosen) > 1 and not everything:
            style = "summary"
        for number, name in enumerate(chosen):
            with progress(f"Reading {name}"):
                x = _part(file, name, index)
                text = _text(x, style, options)
                if plot is not None:
                    plot_channels(x, plot)  # type: ignore[arg-type]  # it explains a sparse one
            if number and style not in ("summary", "gocudnn"):
                say()
            say(text if can_write(BARS) else text.translate(ASCII_BARS))
            if missing := shortfall(file.describe(name)):
                warn(f"{printable(name)} is {missing}. The file does not say where they start.")


def _part(file: TensorFile, name: str, index: str | None) -> Stored:
    x = fetch(file, name)
    if index is not None:
        x = x[_parse_index(index)]
        x.name = f"{name}[{index.strip('[] ')}]"
    return x


def _parse_index(text: str) -> tuple[Any, ...]:
    try:
        return tuple(_parse_axis(part.strip()) for part in text.strip("[] ").split(","))
    except (ValueError, TypeError):
        raise ArgumentError(
            f'--index takes integers, slices and ..., as in "0, 3, :8, -4:", not {text!r}.'
        ) from None


def _parse_axis(text: str) -> object:
    if ":" in text:
        return slice(*(int(bound) if bound.strip() else None for bound in text.split(":")))
    return ... if text == "..." else int(text)


def _text(x: Stored, style: Style | None, options: dict[str, Any]) -> str:
    if style is not None:
        return to_text(x, style, **options).removesuffix("\n")
    tables = to_text(x, **options).splitlines()[1:]  # the summary has the heading
    return "\n".join([to_text(x, "summary", **options), *tables])
