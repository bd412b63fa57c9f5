"""`Attempt`: one run of a function, traced for as long as that is safe and eager from then on."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from stridewise.core.errors import TraceError
from stridewise.tensors.modes import intercepting
from stridewise.tensors.tensor import Tensor
from stridewise.transforms import trees
from stridewise.transforms.compiler.arguments import Arguments
from stridewise.transforms.compiler.tracing import Tracer
from stridewise.transforms.state.arrays import Arrays
from stridewise.transforms.state.environment import Environment, Variable
from stridewise.transforms.state.obstacles import Untraceable
from stridewise.transforms.state.watch import Watch


class Attempt:
    """After an `obstacle`, the call has been made eagerly; unless it is `dry`, and was stopped."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments, dry: bool) -> None:
        self.arguments, self.dry = arguments, dry
        self.obstacle: Untraceable | None = None
        self.result: Any = None
        self.positions: dict[Variable, int] = {}  # among the tracer's inputs
        self.arrays, self.environment = Arrays(), Environment(self._take_in)
        self._function = function
        self.watch = Watch(self.environment, self.give_up)
        self.tracer = Tracer(arguments.tensors, self.arrays, self.watch, self.give_up)

    def run(self) -> None:
        """Call the function, and keep its `result`."""
        call = partial(self.arguments.pass_to, self._function, notes_changes=True)
        with intercepting(self.tracer):
            try:
                self._reach_arguments()
            except Untraceable as obstacle:
                self.give_up(obstacle)
            try:
                self.result = self.watch.run(call) if self.watch.is_on else call()
            except Exception as error:
                is_ours = any(isinstance(x, TraceError) for x in (error, error.__context__))
                if not (is_ours or self.dry or self.obstacle):
                    self.give_up(Untraceable("it fails"))  # to leave what the eager call would
                raise

    def give_up(self, obstacle: Untraceable) -> None:
        """Go on eagerly."""
        self.obstacle, self.watch.is_on = obstacle, False
        if self.dry:
            raise obstacle
        try:
            self.tracer.catch_up()
        except BaseException:  # such as an index out of bounds: some tensors will never have values
            self.environment.undo()
            self.arguments.undo()
            raise

    def undo(self) -> None:
        """Leave everything as it was before the call, if nothing has been computed."""
        if self.obstacle is None or self.dry:
            self.environment.undo()
            self.arguments.undo()
            self.tracer.undo()

    def close(self) -> None:
        """Break the cycles through the callbacks, so that the call's tensors are freed at once."""
        vars(self).clear()

    def _reach_arguments(self) -> None:
        function, arguments = self._function, self.arguments
        self.environment.add(function, getattr(function, "__name__", type(function).__name__))
        for x in arguments.objects:
            self.environment.add(x, type(x).__name__)
        for x in (*arguments.tensors, *arguments.containers.values()):
            for part in (type(x), *trees.labels(x)):
                self.environment.add(part, type(x).__name__)

    def _take_in(self, value: Any, variable: Variable | None, label: str) -> None:
        if not isinstance(value, Tensor):
            self.tracer.check_untouched(value, label)
            self.arrays.add(value, variable, label)
        elif value._buffer.holds_values and variable not in self.positions:
            position = self.tracer.declare(value)
            if variable:
                self.positions[variable] = position
