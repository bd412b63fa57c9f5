"""Stochastic gradient descent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from stridewise.core.errors import ArgumentError
from stridewise.optim.groups import ParamGroup, check_number
from stridewise.optim.optimizer import Optimizer, Params
from stridewise.tensors.primitives.updates import UpdateRule
from stridewise.tensors.tensor import Tensor


class SGD(Optimizer):
    """Gradient descent, with PyTorch's momentum.

    Args:
        params: The tensors to train, or dicts that each hold "params" and settings for them.
        lr: The learning rate. To change it later, set `param_groups[0]["lr"]`.
        momentum: The share of the velocity that each step keeps.
        dampening: The share of each gradient after the first that the velocity leaves out.
        weight_decay: The multiple of the parameter that is added to its gradient.
        nesterov: Whether to use Nesterov's momentum, which needs `momentum` and no `dampening`.

    Example:
        >>> weight = sw.nn.Parameter([1.0])
        >>> optimizer = sw.optim.SGD([weight], lr=0.25)
        >>> (weight * weight).sum().backward()
        >>> optimizer.step()
        >>> weight.tolist()
        [0.5]
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening}
        super().__init__(params, {**defaults, "weight_decay": weight_decay, "nesterov": nesterov})

    def step(self) -> None:
        """Update each parameter that has a gradient, in place."""
        for group in self.param_groups:
            if group["momentum"] and "momentum_buffer" not in self.state[group["params"][0]]:
                raise ArgumentError(
                    f"momentum is {group['momentum']}, but the group was made with 0 and has no "
                    "memory for it.\nMake the optimiser with a momentum."
                )
        super().step()

    @staticmethod
    def _check_settings(settings: Mapping[str, Any]) -> None:
        for name in ("momentum", "dampening", "weight_decay"):
            check_number(name, settings[name])
        momentum, dampening = settings["momentum"], settings["dampening"]
        if settings["nesterov"] and (dampening or not momentum):
            raise ArgumentError(
                f"nesterov needs a momentum and no dampening, not {momentum} and {dampening}."
            )

    def _averages(self, group: ParamGroup) -> tuple[str, ...]:
        return ("momentum_buffer",) if group["momentum"] else ()

    def _rule(self, group: ParamGroup) -> tuple[UpdateRule, Sequence[float]]:
        settings = group["weight_decay"], group["momentum"], 1 - group["dampening"]
        return _SgdRule(bool(group["nesterov"])), settings


class _Coefficients(NamedTuple):
    step: Any
    rate: Any
    decay: Any
    momentum: Any
    share: Any


@dataclass(frozen=True)
class _SgdRule(UpdateRule):
    Coefficients = _Coefficients
    looks_ahead: bool

    def coefficients(self, m: Any, step: Any, *settings: Any) -> _Coefficients:
        return _Coefficients(step, *settings)

    def average(self, m: Any, c: Any, x: Any, grad: Any, *averages: Any) -> Sequence[Any]:
        (velocity,), force = averages, _force(m, c, x, grad)
        return [m.where(c.step > 1, c.momentum * velocity + c.share * force, force)]

    def move(self, m: Any, c: Any, x: Any, grad: Any, *averages: Any) -> Any:
        if not averages:
            return x - c.rate * _force(m, c, x, grad)
        (velocity,) = averages
        if self.looks_ahead:
            return x - c.rate * (_force(m, c, x, grad) + c.momentum * velocity)
        return x - c.rate * velocity


def _force(m: Any, c: _Coefficients, x: Any, grad: Any) -> Any:
    return m.where(c.decay > 0, grad + c.decay * x, grad)  # or an infinite x would give NaN
