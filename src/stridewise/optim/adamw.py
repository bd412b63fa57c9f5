"""Adam and AdamW: one pass for each average, and one for the parameter."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from stridewise.core.errors import ArgumentError
from stridewise.optim.groups import ParamGroup, check_number
from stridewise.optim.optimizer import Optimizer, Params
from stridewise.tensors.coercion import as_tensor
from stridewise.tensors.primitives.formulas import Formula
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

    def _update(self, x: Tensor, grad: Tensor, state: dict[str, Tensor], group: ParamGroup) -> None:
        (beta1, beta2), rate, step = group["betas"], group._rate, state["step"]
        mean, square = state["exp_avg"], state["exp_avg_sq"]
        decay = group["weight_decay"]
        if decay and not self._decays_apart:
            grad, decay = _decayed(grad.to(dtype=mean.dtype), x, decay), 0
        _average(mean, grad, beta1, 1 - beta1, out=mean)
        _average_square(square, grad, beta2, 1 - beta2, out=square)
        # These two take the rate's wide dtype, since 1 - beta ** step cancels most digits at first.
        stride = _corrected_rate(rate, beta1, step)
        gain = _root_correction(as_tensor(beta2, rate.dtype), step)
        _move(x, mean, square, stride, gain, group["eps"], rate, decay, out=x)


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


@Formula
def _decayed(m: Any, grad: Any, x: Any, decay: Any) -> Any:
    return grad + decay * x


@Formula
def _average(m: Any, mean: Any, grad: Any, beta: Any, share: Any) -> Any:
    return beta * mean + share * grad


@Formula
def _average_square(m: Any, square: Any, grad: Any, beta: Any, share: Any) -> Any:
    return beta * square + share * grad * grad


@Formula
def _corrected_rate(m: Any, rate: Any, beta: Any, step: Any) -> Any:
    return rate / (1 - m.exp(step * m.log(beta)))


@Formula
def _root_correction(m: Any, beta: Any, step: Any) -> Any:
    return 1 / m.sqrt(1 - m.exp(step * m.log(beta)))


@Formula
def _move(
    m: Any, x: Any, mean: Any, square: Any, stride: Any, gain: Any, eps: Any, rate: Any, decay: Any
) -> Any:
    return x * (1 - rate * decay) - stride * mean / (m.sqrt(square) * gain + eps)
