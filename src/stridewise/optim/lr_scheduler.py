"""Schedules for the learning rate, with PyTorch's names.

The count of steps is a tensor, and the rates are written in place, so `compile` never traces again.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from stridewise.core import dtypes
from stridewise.core.errors import ArgumentError, DTypeError, TraceError
from stridewise.nn.functional.arguments import as_count
from stridewise.nn.state import copy_state, match_state
from stridewise.ops.creation import zeros
from stridewise.ops.searching import where
from stridewise.ops.transcendental import cos
from stridewise.optim.groups import check_number
from stridewise.optim.optimizer import Optimizer
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor

__all__ = ["CosineAnnealingLR", "LRScheduler", "LambdaLR", "StepLR"]


class LRScheduler(ABC):
    """The base of the schedules. Call `step` after the optimiser's, or after each epoch."""

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise DTypeError(f"a schedule needs an optimiser, not a {type(optimizer).__name__}.")
        self.optimizer = optimizer
        self._count = zeros((), dtype=dtypes.int64)
        self._starts = [
            zeros((), dtype=dtypes.float64).fill(group.setdefault("initial_lr", float(group["lr"])))
            for group in optimizer.param_groups
        ]

    @property
    def last_epoch(self) -> int:
        """How often `step` has been called."""
        return int(self._count)

    def step(self) -> None:
        """Count a step, and set the rate of each of the optimiser's groups."""
        if len(self.optimizer.param_groups) != len(self._starts):
            raise ArgumentError(
                f"the schedule was made for {len(self._starts)} groups, but the optimiser now has "
                f"{len(self.optimizer.param_groups)}. Make it after add_param_group."
            )
        self._set_rates(self._count + 1)
        self._count += 1

    def get_last_lr(self) -> list[float]:
        """Return the present rate of each group."""
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Tensor]:
        """Return the count and each group's first and present rate, for `sw.save`."""
        return {name: x.copy() for name, x in self._tensors().items()}

    def load_state_dict(self, state_dict: Mapping[str, TensorLike]) -> None:
        """Resume a schedule that was made with the same arguments, and restore the rates."""
        targets = self._tensors()
        sources, _ = match_state(targets, state_dict)
        for name in targets.keys() - {"last_epoch"}:
            check_number(name, float(sources[name]))
        copy_state(targets, sources)

    def _tensors(self) -> dict[str, Tensor]:
        rates = [group._rate for group in self.optimizer.param_groups]
        return {"last_epoch": self._count} | {
            f"{name}.{number}": x
            for name, tensors in [("base_lrs", self._starts), ("last_lrs", rates)]
            for number, x in enumerate(tensors)
        }

    def _set_rates(self, count: Tensor) -> None:
        for number, group in enumerate(self.optimizer.param_groups):
            group["lr"] = self._rate(number, group._rate, count)

    @abstractmethod
    def _rate(self, number: int, previous: Tensor, count: Tensor) -> Tensor | float:
        """Return the rate of a group once `count` steps are done."""


class StepLR(LRScheduler):
    """Multiplies the rate by a factor at regular intervals.

    Args:
        optimizer: The optimiser whose rates it sets.
        step_size: The interval, in calls of `step`.
        gamma: The factor.

    Example:
        >>> optimizer = sw.optim.SGD([sw.nn.Parameter([0.0])], lr=1.0)
        >>> schedule = sw.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
        >>> for _ in range(5):
        ...     schedule.step()
        >>> schedule.get_last_lr()
        [0.25]
    """

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        check_number("gamma", gamma)
        self.step_size, self.gamma = as_count(step_size, "step_size"), gamma
        super().__init__(optimizer)

    def _rate(self, number: int, previous: Tensor, count: Tensor) -> Tensor:
        return where(count % self.step_size == 0, previous * self.gamma, previous)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate along half a wave of a cosine, and beyond that raises it again.

    Args:
        optimizer: The optimiser whose rates it sets.
        T_max: The calls of `step` that reach the lowest rate.
        eta_min: That rate.

    Example:
        >>> optimizer = sw.optim.SGD([sw.nn.Parameter([0.0])], lr=1.0)
        >>> schedule = sw.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=3)
        >>> schedule.step()
        >>> round(schedule.get_last_lr()[0], 3)
        0.75
    """

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        check_number("eta_min", eta_min)
        self.T_max, self.eta_min = as_count(T_max, "T_max"), eta_min
        super().__init__(optimizer)

    def _rate(self, number: int, previous: Tensor, count: Tensor) -> Tensor:
        # It goes on from the previous rate, as PyTorch's does, so that it combines with others.
        steps = count.to(dtype=dtypes.float64)
        now, before = (cos(n * (math.pi / 2 / self.T_max)) ** 2 for n in (steps, steps - 1))
        leaves_the_bottom = (count - 1) % (2 * self.T_max) == self.T_max
        rising = ((self._starts[number] - self.eta_min) * now + self.eta_min).to(
            dtype=previous.dtype
        )
        ratio = (now / before).to(dtype=previous.dtype)
        return where(leaves_the_bottom, rising, (previous - self.eta_min) * ratio + self.eta_min)


class LambdaLR(LRScheduler):
    """Sets the rate to the first one times a function of the count of steps, from 0 on.

    The function gets a Python integer, so call `step` outside a compiled function.

    Args:
        optimizer: The optimiser whose rates it sets.
        lr_lambda: The function, or one for each of the optimiser's groups.

    Example:
        >>> optimizer = sw.optim.SGD([sw.nn.Parameter([0.0])], lr=1.0)
        >>> warm_up = sw.optim.lr_scheduler.LambdaLR(optimizer, lambda n: min((n + 1) / 4, 1))
        >>> warm_up.step()
        >>> warm_up.get_last_lr()
        [0.5]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
    ) -> None:
        super().__init__(optimizer)
        groups = len(self._starts)
        self.lr_lambdas = (
            list(lr_lambda) if isinstance(lr_lambda, Sequence) else [lr_lambda] * groups
        )
        if len(self.lr_lambdas) != groups or not all(map(callable, self.lr_lambdas)):
            raise ArgumentError(
                f"lr_lambda must be a function, or {groups} of them, not {lr_lambda!r}."
            )
        self._set_rates(self._count)

    def _rate(self, number: int, previous: Tensor, count: Tensor) -> float:
        try:
            steps = int(count)
        except TraceError:
            raise TraceError(
                "LambdaLR's function takes a Python integer, which is not known inside sw.compile."
                "\nCall the schedule's step outside the compiled function: that traces nothing."
            ) from None
        return float(self._starts[number]) * float(self.lr_lambdas[number](steps))
