"""Running a user's function once, on traced arguments."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from stridewise.core.errors import DTypeError
from stridewise.transforms.user_kernels.context import Context
from stridewise.transforms.user_kernels.graph import Number, Program, Recorder
from stridewise.transforms.user_kernels.operations import typed
from stridewise.transforms.user_kernels.values import TensorType, Traced, TracedTensor, term_of


@dataclass(frozen=True)
class Signature:
    """All that a trace depends on. `option_keys` stand for `options` in comparisons."""

    result: TensorType
    arguments: tuple[TensorType | str, ...]  # for a Python number, its kind
    option_keys: tuple[Any, ...]
    options: Mapping[str, Any] = field(compare=False)


def trace(function: Callable[..., Any], name: str, signature: Signature) -> Program:
    """Return what `function` computes for one element."""
    try:
        inspect.signature(function).bind(None, *signature.arguments, **signature.options)
    except TypeError as error:
        raise DTypeError(f"{name}: {error}.\nA kernel takes k, and then the arguments.") from None
    recorder, positions = Recorder(), itertools.count()
    with recorder.block() as nodes:
        arguments = [
            TracedTensor(recorder, next(positions), given)
            if isinstance(given, TensorType)
            else Traced(recorder, Number(given, itemgetter(index), is_constant=False))
            for index, given in enumerate(signature.arguments)
        ]
        value = function(Context(recorder, signature.result.ndim), *arguments, **signature.options)
        if value is None or isinstance(value, (tuple, list)):
            raise DTypeError(f"{name}: a kernel must return one value, not {value!r}.")
        result = typed(recorder, term_of(value), signature.result.dtype)
    return Program(nodes, result, recorder.scalars)
