"""Adam and AdamW."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from stridewise.core.errors import ArgumentError
from stridewise.optim.groups import ParamGroup, check_number
from stridewise.optim.optimizer import Optimizer, Params
from stridewise.tensors.primitives.updates import UpdateRule
from stridewise.tensors.tensor import Tensor


class Adam(Optimizer):
    """Moves each element by the average of its gradient, over the root of its square's average.

    Args:
        params: The tensors to train, or dicts that each hold "params" and settings for them.
        lr: The learning rate. To change it later, set `param_groups[0]["lr"]`.
        betas: The shares that each step keeps of the gradient's average and of its square's.
        eps: What is added to the denominator.
        weight_decay: The multiple of the parameter that is added to its gradient.

    Example:
        >>> weight = sw.nn.Parameter([0.0])
        >>> optimizer = sw.optim.Adam([weight], lr=0.1)
        >>> for _ in range(200):
        ...     optimizer.zero_grad()
        ...     F.mse_loss(weight, [3.0]).backward()
        ...     optimizer.step()
        >>> round(weight.item(), 1)
        3.0
    """

    _decays_apart: ClassVar[bool] = False  # from the gradient and its averages

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )

    @staticmethod
    def _check_settings(settings: Mapping[str, Any]) -> None:
        betas = settings["betas"]
        if not isinstance(betas, Sequence) or len(betas) != 2:
            raise ArgumentError(f"betas must be two numbers, not {betas!r}.")
        for beta in betas:
            check_number("each of betas", beta, below=1)
        for name in ("eps", "weight_decay"):
            check_number(name, settings[name])

    def _averages(self, group: ParamGroup) -> tuple[str, ...]:
        return "exp_avg", "exp_avg_sq"

    def _rule(self, group: ParamGroup) -> tuple[UpdateRule, Sequence[float]]:
        (beta1, beta2), decay = group["betas"], group["weight_decay"]
        rule = _AdamRule(decays_gradient=bool(decay) and not self._decays_apart)
        return rule, (decay, beta1, 1 - beta1, beta2, 1 - beta2, group["eps"])


class AdamW(Adam):
    """Adam, with `weight_decay` applied to the parameter and not to the gradient.

    Args:
        params: The tensors to train, or dicts that each hold "params" and settings for them.
        lr: The learning rate. To change it later, set `param_groups[0]["lr"]`.
        betas: The shares that each step keeps of the gradient's average and of its square's.
        eps: What is added to the denominator.
        weight_decay: Each step multiplies the parameter by `1 - lr * weight_decay`.

    Example:
        >>> weight = sw.nn.Parameter([0.0])
        >>> optimizer = sw.optim.AdamW([weight], lr=0.1)
        >>> for _ in range(200):
        ...     optimizer.zero_grad()
        ...     F.mse_loss(weight, [3.0]).backward()
        ...     optimizer.step()
        >>> round(weight.item(), 1)
        3.0
    """

    _decays_apart = True

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)


class _Coefficients(NamedTuple):
    stride: Any
    gain: Any
    rate: Any
    decay: Any
    beta1: Any
    share1: Any
    beta2: Any
    share2: Any
    eps: Any


@dataclass(frozen=True)
class _AdamRule(UpdateRule):
    Coefficients = _Coefficients
    decays_gradient: bool

    def coefficients(self, m: Any, step: Any, *settings: Any) -> _Coefficients:
        # These two need the settings' wide dtype: at first, 1 - beta ** step cancels most digits.
        c = _Coefficients(None, None, *settings)
        return c._replace(
            stride=c.rate / (1 - m.exp(step * m.log(c.beta1))),
            gain=1 / m.sqrt(1 - m.exp(step * m.log(c.beta2))),
        )

    def average(self, m: Any, c: Any, x: Any, grad: Any, *averages: Any) -> Sequence[Any]:
        mean, square = averages
        if self.decays_gradient:
            grad = grad + c.decay * x
        return c.beta1 * mean + c.share1 * grad, c.beta2 * square + c.share2 * grad * grad

    def move(self, m: Any, c: Any, x: Any, grad: Any, *averages: Any) -> Any:
        mean, square = averages
        kept = x if self.decays_gradient else x * (1 - c.rate * c.decay)
        return kept - c.stride * mean / (m.sqrt(square) * c.gain + c.eps)
