"""`stridewise run`: an ONNX model on inputs from files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import stridewise as sw
from stridewise.cli import feeding
from stridewise.cli.columns import counted, say_table
from stridewise.cli.inputs import parse_specs
from stridewise.cli.options import CommaOption, SkipLinesOption, option
from stridewise.cli.terminal import can_write, progress, say
from stridewise.core.errors import ArgumentError, ShapeError
from stridewise.display.escaping import printable
from stridewise.display.summary import ASCII_BARS, BARS
from stridewise.display.text import to_text
from stridewise.io import table
from stridewise.io.input_file import Dialect, Hints
from stridewise.onnx.classes import Scores, labels_in, read_labels, scores_among
from stridewise.onnx.dumping import dump_writer
from stridewise.onnx.feeding import Feed, read_inputs
from stridewise.onnx.profiling import Profile
from stridewise.onnx.runtimes import OurRuntime, Runtime, tensors_among
from stridewise.tensors.tensor import Tensor

_USUAL_TOP = 5
_LABELS = "The classes' names: a line each, or JSON. By default those in the model's metadata."
_DUMP = "Write every node's outputs in order, for diff: to a .npz or .safetensors, or a new folder."


def run(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file.")],
    inputs: feeding.InputOption = None,
    mean: feeding.MeanOption = None,
    std: feeding.StdOption = None,
    white: feeding.WhiteOption = None,
    fit: feeding.FitOption = None,
    size: feeding.SizeOption = None,
    bgr: feeding.BgrOption = False,
    spec: feeding.InputSpecOption = None,
    skip_lines: SkipLinesOption = None,
    comma: CommaOption = None,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Print the likeliest classes.")
    ] = None,
    labels: Annotated[Path | None, option(_LABELS, "FILE")] = None,
    output: Annotated[str | None, option("Save the outputs.", "FILE", "--output", "-o")] = None,
    save_inputs: Annotated[str | None, option("Save what the model was given.", "FILE")] = None,
    dump: Annotated[str | None, option(_DUMP, "PATH")] = None,
    device: Annotated[str | None, option("Such as cuda:0 or opencl:0.", "NAME")] = None,
    runtime: Annotated[
        Literal["stridewise", "onnxruntime"], option("What runs the model.")
    ] = "stridewise",
    profile: Annotated[bool, option("Time each node and operator.", None, "--profile")] = False,
) -> None:
    """Run an ONNX model, and print a summary of each output.

    \b
    Examples:
      stridewise run vit.onnx --input cat.jpg --mean 0.5 --std 0.5 --top 3
      stridewise run bert.onnx --input input_ids=ids.npy --input attention_mask=mask.npy -o y.npz
      stridewise run model.onnx --input inputs.npz --dump all.npz --runtime onnxruntime
    """
    how = feeding.preparation(mean, std, white, fit, size, bgr)
    hints = Hints(parse_specs(spec), dialect=Dialect(skip_lines, comma))
    names = None if labels is None else read_labels(labels)
    _check_targets(output, save_inputs, dump)
    write_dump = None if dump is None else dump_writer(dump)
    with progress(f"Loading {model}"):
        loaded = _loaded(model, runtime, device)
        feed = read_inputs(loaded.interface, inputs or [], how, hints)
    for note in feed.notes:
        say(printable(note), err=True)
    if save_inputs is not None:
        sw.save(save_inputs, dict(tensors_among(feed.inputs.items())))
    with progress("Running"), _suggesting_size(loaded, feed):
        if write_dump is None:
            values = loaded.outputs(feed.inputs)
        else:
            values, dumped = dict.fromkeys(loaded.interface.outputs), list[str]()
            write_dump(_passing(loaded.values(feed.inputs), values, dumped))
    results = dict(tensors_among(values.items()))
    if dump is not None:
        say(f"{printable(dump)}: {counted(len(dumped), 'tensor')}", err=True)
    if output is not None:
        sw.save(output, results)
    if top is None and names is None:
        _say_summaries(results)
    else:
        scores = scores_among(results)
        names = names or labels_in(loaded.interface.metadata, scores.rows.shape[1])
        _say_ranking(scores, top or _USUAL_TOP, names, feed)
    if profile:
        with progress("Timing"):
            times = loaded.profile(feed.inputs)
        _say_profile(times)


def _check_targets(output: str | None, save_inputs: str | None, dump: str | None) -> None:
    for path in filter(None, (output, save_inputs)):
        if (format := table.by_extension(path)) is None or format.write is None:
            raise ArgumentError(f"cannot write {path!r}: name a file such as .npz or .npy.")
    places = [os.path.normcase(os.path.realpath(x)) for x in (output, save_inputs, dump) if x]
    if len(set(places)) < len(places):
        raise ArgumentError("--output, --save-inputs and --dump each need a path of their own.")


def _loaded(path: Path, runtime: str, device: str | None) -> Runtime:
    if runtime == "stridewise":
        return OurRuntime(sw.onnx.load(path, device))
    if device not in (None, "cpu"):
        raise ArgumentError(f"--runtime onnxruntime runs on the CPU, not on {device!r}.")
    from stridewise.onnx.onnxruntime import OnnxRuntime

    return OnnxRuntime(path)


@contextmanager
def _suggesting_size(loaded: Runtime, feed: Feed) -> Iterator[None]:
    """Open sides seldom take every size: a detector's must be multiples of its stride."""
    try:
        yield
    except ShapeError as error:
        shapes = [x.dims or () for x in loaded.interface.inputs.values()]
        if feed.pictures and any(isinstance(size, str) for dims in shapes for size in dims[1:]):
            error.args = (
                f"{error}\nThe model may need pictures of another --size, such as 640x640.",
            )
        raise


def _passing(
    values: Iterator[tuple[str, Any]], outputs: dict[str, Any], names: list[str]
) -> Iterator[tuple[str, Tensor]]:
    """Yield the tensors of a run, while keeping its `outputs` and listing all `names`."""
    for name, value in values:
        if name in outputs:
            outputs[name] = value
        for named in tensors_among([(name, value)]):
            names.append(named[0])
            yield named


def _say_summaries(results: dict[str, Tensor]) -> None:
    for name, x in results.items():
        x.name = name
        text = to_text(x, "summary").removesuffix("\n")
        say(text if can_write(BARS) else text.translate(ASCII_BARS))


def _say_ranking(scores: Scores, count: int, labels: Sequence[str] | None, feed: Feed) -> None:
    batch, classes = scores.rows.shape
    if labels is not None and len(labels) != classes:
        raise ArgumentError(
            f"output {scores.name!r} has {classes} classes, but there are {len(labels)} labels."
        )
    for item, row in enumerate(scores.rows):
        source = f"{feed.pictures[item]}: " if len(feed.pictures) == batch else ""
        part = scores.name + f"[{item}]" * (batch > 1)
        say(printable(source + (f"softmax of {part}" if scores.is_converted else part)))
        best = (-row).argsort(kind="stable")[:count]
        lines = [("", f"{row[at]:.3f}", at, labels[at] if labels else "") for at in best]
        say_table(lines, right=(1, 2))


def _say_profile(profile: Profile) -> None:
    total = sum(x.seconds for x in profile.nodes)

    def cells(seconds: float) -> tuple[str, str]:
        return f"{seconds * 1e3:.3f}", f"{seconds / (total or 1):.1%}"

    nodes = [(*cells(x.seconds), x.operator, x.node) for x in profile.nodes]
    operators = [(*cells(sum(x)), len(x), name) for name, x in profile.by_operator().items()]
    say()
    say_table([("ms", "share", "operator", "node"), *nodes], right=(0, 1))
    say()
    say_table([("ms", "share", "nodes", "operator"), *operators], right=(0, 1, 2))
    say()
    say(f"{total * 1e3:.3f} ms for {counted(len(nodes), 'node')}, {profile.nodes_were}")
    say(f"{profile.whole_seconds * 1e3:.3f} ms for a whole run, {profile.whole_was}")
