"""The table of rules. A rule is a function over our operations that computes one operator.

Its signature is its contract, and is checked against each node at loading:

- The node's inputs are passed by position, with None for one that is left out.
- Its attributes are passed by name, so one that the signature lacks is refused, as is a value
  outside a `Literal`. One parameter may take an older attribute and the input that replaced it.
- An input is a tensor, unless its annotation is one of those below.
- A keyword `output_count` gets the number of the node's outputs. Several results are a tuple.
- A keyword `body_types` gets what the attribute `body` declares of its inputs and outputs.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from stridewise.core.dtypes import DType
from stridewise.core.errors import UnsupportedError
from stridewise.random import Generator
from stridewise.tensors.tensor import Tensor


class Passing(Enum):
    """How an input or an attribute reaches a rule."""

    TENSOR = auto()
    LIST = auto()
    NUMBER = auto()
    TYPED_NUMBER = auto()
    NUMBER_IF_KNOWN = auto()
    DTYPE = auto()
    GENERATOR = auto()


# If the model's inputs decide such values, the compiled part before the node ends there.
Ints: TypeAlias = Annotated[list[int], Passing.LIST]
Floats: TypeAlias = Annotated[list[float], Passing.LIST]
Int: TypeAlias = Annotated[int, Passing.NUMBER]
Float: TypeAlias = Annotated[float, Passing.NUMBER]
TypedNumber: TypeAlias = Annotated[np.generic, Passing.TYPED_NUMBER]
# A number if it is a constant of no axes, for operations that are faster so.
Scalar: TypeAlias = Annotated[Tensor | float, Passing.NUMBER_IF_KNOWN]
# An attribute that holds one of TensorProto's codes.
ElementType: TypeAlias = Annotated[DType, Passing.DTYPE]
# An attribute that starts a stream of the node's own, which goes on from call to call.
Seed: TypeAlias = Annotated[Generator, Passing.GENERATOR]

Value: TypeAlias = Tensor | list[Tensor] | None  # a tensor, a sequence or an empty optional
Body: TypeAlias = Callable[..., list[Any]]  # an attribute that is a graph, from values to values

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Nature(Enum):
    """What decides an operator's results, and so when it may run."""

    PURE = auto()
    SHAPE = auto()  # its input's shape alone
    RANDOM = auto()
    EAGER = auto()  # it reads values or loops, and runs between compiled parts


class Preparation(NamedTuple):
    """A rule's first step, from some inputs and attributes to a weight that can be kept.

    If it has run, the rule gets that weight for the first of those inputs, and None for the rest.
    """

    function: Callable[..., Tensor]
    inputs: Sequence[int]


@dataclass(frozen=True, eq=False)
class Rule:
    """One operator, from opset `since` until that of its next rule."""

    function: Callable[..., Any]
    since: int = 1
    nature: Nature = Nature.PURE
    untrained: Sequence[int] = ()  # inputs such as running means, whose initializers are buffers
    preparation: Preparation | None = None

    @cached_property
    def signature(self) -> inspect.Signature:
        """The function's, with its annotations evaluated."""
        return inspect.signature(self.function, eval_str=True)

    @cached_property
    def counts_outputs(self) -> bool:
        """Whether it takes `output_count`."""
        return "output_count" in self.signature.parameters

    @cached_property
    def input_names(self) -> list[str]:
        """Those of its positional parameters."""
        parameters = self.signature.parameters.items()
        return [name for name, x in parameters if x.kind is not x.KEYWORD_ONLY]

    def passing(self, parameter: str | int) -> Passing:
        """Return how a parameter, given by name or by position, takes its argument."""
        marks = (x for x in self._annotations(parameter) if isinstance(x, Passing))
        return next(marks, Passing.TENSOR)

    def choices(self, name: str) -> list[Any]:
        """Return the values that an attribute's `Literal` lists, if it has one."""
        literals = [x for x in self._annotations(name) if get_origin(x) is Literal]
        return [choice for literal in literals for choice in get_args(literal)]

    def check_choice(self, name: str, value: Any) -> None:
        """Refuse a value of an attribute that is not among its choices."""
        choices = self.choices(name)
        for item in value if isinstance(value, list) else [value]:
            if choices and item not in choices:
                raise UnsupportedError(f"{name}={item!r} is not among {choices}")

    def _annotations(self, parameter: str | int) -> Iterator[Any]:
        if isinstance(parameter, int):
            parameter = self.input_names[: parameter + 1][-1]  # the last may be variadic
        return _parts(self.signature.parameters[parameter].annotation)


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


RULES: defaultdict[tuple[str, str], list[Rule]] = defaultdict(list)  # by domain and name


def rule(
    name: str,
    *,
    since: int = 1,
    domain: str = "",
    nature: Nature = Nature.PURE,
    untrained: Sequence[int] = (),
    preparation: Preparation | None = None,
) -> Callable[[_Function], _Function]:
    """Return a decorator that makes a function the rule of an operator."""

    def register(function: _Function) -> _Function:
        RULES[domain, name].append(Rule(function, since, nature, untrained, preparation))
        return function

    return register


def find_rule(domain: str, name: str, opset: int) -> Rule | None:
    """Return the newest rule that is no newer than an opset."""
    fitting = (x for x in RULES.get((domain, name), ()) if x.since <= opset)
    return max(fitting, key=lambda x: x.since, default=None)
