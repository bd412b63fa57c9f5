"""Stochastic gradient descent: one pass over a parameter, and one more for momentum."""

from collections.abc import Mapping
from typing import Any

from stridewise.core.errors import ArgumentError
from stridewise.optim.groups import ParamGroup, check_number
from stridewise.optim.optimizer import Optimizer, Params
from stridewise.tensors.primitives.formulas import Formula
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

    def _update(self, x: Tensor, grad: Tensor, state: dict[str, Tensor], group: ParamGroup) -> None:
        rate, momentum, decay = group._rate, group["momentum"], group["weight_decay"]
        if not momentum:
            _descend(x, grad, decay, rate, out=x)
            return
        velocity, share = state["momentum_buffer"], 1 - group["dampening"]
        _accelerate(velocity, x, grad, decay, momentum, share, state["step"], out=velocity)
        if group["nesterov"]:
            _descend_ahead(x, grad, velocity, decay, momentum, rate, out=x)
        else:
            _coast(x, velocity, rate, out=x)


def _with_decay(m: Any, x: Any, grad: Any, decay: Any) -> Any:
    return m.where(decay > 0, grad + decay * x, grad)  # or an infinite x would give NaN


@Formula
def _descend(m: Any, x: Any, grad: Any, decay: Any, rate: Any) -> Any:
    return x - rate * _with_decay(m, x, grad, decay)


@Formula
def _accelerate(
    m: Any, velocity: Any, x: Any, grad: Any, decay: Any, momentum: Any, share: Any, step: Any
) -> Any:
    force = _with_decay(m, x, grad, decay)
    return m.where(step > 1, momentum * velocity + share * force, force)


@Formula
def _coast(m: Any, x: Any, velocity: Any, rate: Any) -> Any:
    return x - rate * velocity


@Formula
def _descend_ahead(
    m: Any, x: Any, grad: Any, velocity: Any, decay: Any, momentum: Any, rate: Any
) -> Any:
    return x - rate * (_with_decay(m, x, grad, decay) + momentum * velocity)
