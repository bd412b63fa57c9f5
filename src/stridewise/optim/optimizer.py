"""`Optimizer`: groups of parameters, their state, and saving both."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any, TypeAlias

from stridewise.core import dtypes
from stridewise.core.errors import ArgumentError, DeviceError, DTypeError
from stridewise.nn.parameter import clear_gradients
from stridewise.nn.state import copy_state, match_state
from stridewise.ops.creation import zeros, zeros_like
from stridewise.optim.groups import ParamGroup, check_number
from stridewise.tensors.autograd.grad_methods import check_differentiable
from stridewise.tensors.coercion import TensorLike, as_tensor, operand_number, unrounded
from stridewise.tensors.dispatch import overwrite
from stridewise.tensors.modes import set_recording
from stridewise.tensors.primitives.updates import UpdateParameters, UpdateRule
from stridewise.tensors.tensor import Tensor

Params: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]


class Optimizer(ABC):
    """The base of the optimisers. `state` maps each parameter to its named tensors.

    All state is made with its group and then updated in place, so the first step is like any other.
    """

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.param_groups: list[ParamGroup] = []
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        given = _in_order(params)
        grouped = given and all(isinstance(item, Mapping) for item in given)
        for group in given if grouped else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Add "params", with whichever settings differ from the optimiser's own."""
        given = param_group.get("params", ())
        params = (given,) if isinstance(given, Tensor) else tuple(_in_order(given))
        self._check_parameters(params)
        entries = {**self.defaults, **param_group, "params": params}
        group = ParamGroup(entries, self._check_settings)
        for x in params:
            # Squares of gradients would underflow in 16 bits.
            dtype = dtypes.arithmetic_dtype(x.dtype)
            self.state[x] = {name: zeros_like(x, dtype=dtype) for name in self._averages(group)}
            self.state[x]["step"] = zeros((), dtype=dtypes.int64, device=x.device)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or else fill them with zeros."""
        clear_gradients(self.state, set_to_none)

    def step(self) -> None:
        """Update each parameter that has a gradient, in place."""
        for group in self.param_groups:
            rule, numbers = self._rule(group)
            rate, names = group._rate, self._averages(group)
            settings = [rate, *(operand_number(float(x), rate.dtype) for x in numbers)]
            with_grads = [(x, grad) for x in group["params"] if (grad := x.grad) is not None]
            members = [self._member(x, grad, names) for x, grad in with_grads]
            if members and _may_go_together(members):
                _update(rule, members, settings)
                continue
            with set_recording(False):
                for *updated, grad in members:
                    _update(rule, [[*updated, grad.copy()]], settings)

    def _member(self, x: Tensor, grad: Tensor, averages: Sequence[str]) -> list[Tensor]:
        """Return a parameter's step, itself, its averages and its gradient."""
        state = self.state[x]
        if state["step"]._form.device is not x._form.device:
            raise DeviceError(
                f"the parameter {x._form} has its optimiser's state on {state['step'].device}.\n"
                "Move a model to its device before making the optimiser."
            )
        return [state["step"], x, *map(state.__getitem__, averages), grad]

    def state_dict(self) -> dict[str, Tensor]:
        """Return state and settings, as in "state.0.step" and "param_groups.0.lr", for `sw.save`.

        The state and the rates are on the live memory. Numbers of your own in a group are kept too.
        """
        notes = {
            f"param_groups.{number}.{key}": unrounded(value).detach().copy()
            for number, group in enumerate(self.param_groups)
            for key, value in group.items()
            if key not in self.defaults and _is_number(value)
        }
        return {name: x.detach() for name, x in self._tensors().items()} | notes

    def load_state_dict(self, state_dict: Mapping[str, TensorLike]) -> None:
        """Take over state and settings; on any misfit, raise and change nothing."""
        targets = self._tensors()
        notes = self._notes_in(state_dict) if isinstance(state_dict, Mapping) else {}
        sources, _ = match_state(notes | targets, state_dict)
        loaded = []
        for number, group in enumerate(self.param_groups):
            prefix = f"param_groups.{number}."
            settings = {
                key: _as_setting(saved, like=group.get(key))
                for name, saved in sources.items()
                if (key := name.removeprefix(prefix)) != name
            }
            check_number("lr", float(settings.pop("lr")))
            group._check({**group, **settings})
            loaded.append(settings)
        copy_state(notes | targets, sources)
        for group, settings in zip(self.param_groups, loaded, strict=True):
            group._entries.update(settings)  # at once: some are valid only together

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.param_groups))})"

    def _tensors(self) -> dict[str, Tensor]:
        named = {
            f"state.{number}.{name}": x
            for number, state in enumerate(self.state.values())
            for name, x in state.items()
        }
        for number, group in enumerate(self.param_groups):
            for key in self.defaults:
                dtype = dtypes.bool_ if isinstance(group[key], bool) else dtypes.float64
                named[f"param_groups.{number}.{key}"] = as_tensor(group._entries[key], dtype)
        return named

    def _notes_in(self, saved: Mapping[str, TensorLike]) -> dict[str, Tensor]:
        """Return a place for each number that was saved from a group, such as "initial_lr"."""
        prefixes = tuple(f"param_groups.{number}." for number in range(len(self.param_groups)))
        return {
            name: unrounded(value).detach().copy()
            for name, value in saved.items()
            if str(name).startswith(prefixes) and not name.endswith(".params") and _is_number(value)
        }

    def _check_parameters(self, params: tuple[Any, ...]) -> None:
        if not params:
            raise ArgumentError('there are no "params" to optimise.')
        seen = set(self.state)
        for x in params:
            if not isinstance(x, Tensor):
                raise DTypeError(f"an optimiser takes tensors, not a {type(x).__name__}.")
            check_differentiable(x)
            if not (x.is_leaf and x.writable):
                raise ArgumentError(f"cannot optimise {x._form}, which is not a writable leaf.")
            if x in seen:
                raise ArgumentError(f"the parameter {x._form} is given more than once.")
            seen.add(x)

    @staticmethod
    @abstractmethod
    def _check_settings(settings: Mapping[str, Any]) -> None:
        """Refuse settings that make no sense. The learning rate is checked apart."""

    @abstractmethod
    def _averages(self, group: ParamGroup) -> tuple[str, ...]:
        """Return the names of the tensors, each like its parameter, that start at zero."""

    @abstractmethod
    def _rule(self, group: ParamGroup) -> tuple[UpdateRule, Sequence[float]]:
        """Return the arithmetic of a step, and the settings that it takes after the rate."""


def _may_go_together(members: Sequence[Sequence[Tensor]]) -> bool:
    """Whether they are on one device, and nothing that is written can overlap anything else."""
    written = [x._buffer for member in members for x in member[:-1]]
    distinct, grads = {*written}, [member[-1]._buffer for member in members]
    return (
        len(distinct) == len(written)
        and distinct.isdisjoint(grads)
        and not any(buffer.imported for buffer in (*written, *grads))
        and len({id(member[0]._form.device) for member in members}) == 1
    )


def _update(
    rule: UpdateRule, members: Sequence[Sequence[Tensor]], settings: Sequence[Tensor]
) -> None:
    _, _, *averages, _ = members[0]
    inputs = chain(*zip(*members, strict=True), settings)
    overwrite(UpdateParameters(rule, len(members), len(averages)), (*inputs,))


def _in_order(params: Any) -> list[Any]:
    # State is saved by position, which a set would not keep from one run to the next.
    if isinstance(params, Tensor | set | Mapping) or not isinstance(params, Iterable):
        raise DTypeError(
            "params must be a sequence of tensors or of groups, such as model.parameters(), "
            f"not a {type(params).__name__}."
        )
    return list(params)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) or getattr(value, "shape", None) == ()


def _as_setting(saved: Tensor, like: Any) -> Any:
    if isinstance(like, Tensor):
        return saved.detach().copy()
    return tuple(saved.tolist()) if saved.ndim else saved.item()
