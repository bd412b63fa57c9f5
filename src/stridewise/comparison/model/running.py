"""From what a user gives, a model or two and their inputs, to an outcome."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from stridewise.comparison.diff.dumps import Dump, open_dump
from stridewise.comparison.diff.manifest import Manifest
from stridewise.comparison.diff.run import Outcome
from stridewise.comparison.diff.verdicts import read_values
from stridewise.comparison.judgement import Rules
from stridewise.comparison.model.against import compare_with_model, own_noise
from stridewise.comparison.model.excess import Errors, Observed
from stridewise.comparison.model.network import Network, is_float
from stridewise.comparison.model.references import References
from stridewise.comparison.model.site import UNFIT
from stridewise.comparison.model.weights import is_model
from stridewise.core.errors import ArgumentError
from stridewise.io.input_file import Dialect, Hints
from stridewise.onnx.feeding import read_inputs
from stridewise.onnx.model import Model, load
from stridewise.tensors.modes import get_winograd, set_winograd

_MOST_TRACED = 24  # layers whose errors are followed to the outputs, at a run of the model each
_LOSSLESS = 100.0  # dB, which float32 itself leaves


def as_model(source: Any) -> Model:
    """Return a model that is loaded already, or from its file."""
    if isinstance(source, Model):
        return source
    if not is_model(source):
        said = repr(str(source)) if isinstance(source, str | os.PathLike) else type(source).__name__
        raise ArgumentError(f"inputs are for an ONNX model as the reference, which {said} is not.")
    return load(source)


def compare_on_inputs(
    reference: Any,
    other: Any,
    inputs: Any,
    dialect: Dialect,
    manifest: Manifest,
    rules: Rules,
    progress: Callable[[float], None],
) -> tuple[Outcome, Dump, Dump]:
    """Run a model, and check a port's dumps or a second model. Return the two dumps as well."""
    model = as_model(reference)
    interface = model._network.interface
    if not isinstance(inputs, str | os.PathLike | list | tuple | Mapping):
        inputs = [inputs]
    if isinstance(inputs, list | tuple) and not all(
        isinstance(x, str | os.PathLike) for x in inputs
    ):
        if len(inputs) > len(interface.inputs):
            raise ArgumentError(f"{len(inputs)} inputs were given for {interface.expected}.")
        inputs = dict(zip(interface.inputs, inputs, strict=False))
    fed = read_inputs(interface, inputs, hints=Hints(dialect=dialect)).inputs
    with _direct_convolution(), np.errstate(all="ignore"):
        references = References(Network(model, fed))
        if is_model(other):
            second = _second_network(as_model(other), model, fed)
            dump = open_dump(_values_of(second, references.network), _title(other), dialect)
            if rules.noise is None:
                rules = replace(rules, noise=own_noise(second))
        else:
            dump = open_dump(other, "other", dialect)
        with dump:
            outcome = compare_with_model(references, dump, manifest, rules, progress)
            if is_model(other):
                outcome = _with_losses(replace(outcome, unused=[]), references)
    return outcome, Dump(Path(_title(reference))), dump


def _title(source: Any) -> str:
    return "model" if isinstance(source, Model) else Path(source).name


@contextmanager
def _direct_convolution() -> Iterator[None]:
    was_allowed = get_winograd()
    set_winograd(False)
    try:
        yield
    finally:
        set_winograd(was_allowed)


def _second_network(second: Model, first: Model, fed: Mapping[str, Any]) -> Network:
    """Return a model on another's inputs: by name if it has their names, and else in order."""
    ours, theirs = first._network.interface, second._network.interface
    if len(ours.inputs) != len(theirs.inputs):
        raise ArgumentError(f"one model takes {ours.expected}, and the other {theirs.expected}.")
    names = ours.inputs if ours.inputs.keys() == theirs.inputs.keys() else theirs.inputs
    given = {name: fed[own] for name, own in zip(names, ours.inputs, strict=True)}
    for name, x in given.items():
        dtype = theirs.inputs[name].dtype
        if dtype is not None and is_float(np.asarray(x)) and is_float(np.empty(0, dtype)):
            given[name] = x.astype(dtype)
    return Network(second, given, widened=False)


def _values_of(second: Network, first: Network) -> dict[str, Any]:
    """Return those of a second model's values that the first has too, under its names."""
    references, values = References(second), dict[str, Any]()
    for name in (name for name in second.writer if name in second.varying):
        own = name.removesuffix("_quantized") if name in references.scales else name
        read = name
        # A value that is only ever quantised is seen as the next layers see it.
        for operator in ("QuantizeLinear", "DequantizeLinear"):
            readers = second.readers[read]
            if name not in second.outputs and {node.operator for node in readers} == {operator}:
                read = readers[0].outputs[0]
        if isinstance(x := references.exact[read], np.ndarray):
            values.setdefault(own, references.reals(read, x))
    if not set(first.outputs) <= values.keys() and len(first.outputs) == len(second.outputs):
        for ours, theirs in zip(first.outputs, second.outputs, strict=True):
            if isinstance(x := references.exact[theirs], np.ndarray):
                values.pop(theirs, None)
                values[ours] = references.reals(theirs, x)
    return {name: x for name, x in values.items() if name in first.writer}


def _with_losses(outcome: Outcome, references: References) -> Outcome:
    """Find what the noisiest layers alone do to the outputs, since some networks forgive them."""
    owns = {v.name: v.own for v in outcome.judged if v.own and v.measures}
    levels = {name: x.level for name, x in owns.items() if x.level and x.level < _LOSSLESS}
    exact, verdicts = references.exact, dict(outcome.verdicts)
    port = exact.supposing(
        {
            v.name: references.as_value(v.name, read_values(v)[0])
            for v in outcome.judged
            if v.measures
        }
    )
    for name in sorted(levels, key=levels.__getitem__)[:_MOST_TRACED]:
        try:
            own, right = (references.reals(name, x) for x in (port[name], port.computed(name)))
            harmed = references.reals(name, exact[name]) + np.nan_to_num(own - 1.0 * right)
            run = exact.supposing({name: references.as_value(name, harmed)})
            outputs = [x for x in references.network.outputs if is_float(exact[x])]
            level = min((Errors(Observed(run[x]), exact[x]).level for x in outputs), default=inf)
        except UNFIT:  # as when the outputs' shapes depend on the values
            continue
        if (verdict := verdicts[name]) is not None:
            verdicts[name] = replace(verdict, own=owns[name]._replace(at_output=level))
    return replace(outcome, verdicts=verdicts)
