"""The relatives of ReLU as layers."""

from stridewise.backends.registry import DeviceLike
from stridewise.core.dtypes import DTypeLike
from stridewise.nn import functional as F
from stridewise.nn.functional.arguments import as_count
from stridewise.nn.module import Module
from stridewise.nn.parameter import Parameter
from stridewise.ops.creation import full
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor


class ReLU6(Module):
    """Applies `F.relu6`.

    Args:
        inplace: As for that function.

    Example:
        >>> sw.nn.ReLU6()([-1.0, 9.0]).tolist()
        [0.0, 6.0]
    """

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.relu6(input, self.inplace)


class Hardsigmoid(Module):
    """Applies `F.hardsigmoid`.

    Args:
        inplace: As for that function.

    Example:
        >>> sw.nn.Hardsigmoid()([0.0, 4.0]).tolist()
        [0.5, 1.0]
    """

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.hardsigmoid(input, self.inplace)


class Hardswish(Module):
    """Applies `F.hardswish`.

    Args:
        inplace: As for that function.

    Example:
        >>> sw.nn.Hardswish()([1.5, 4.0]).tolist()
        [1.125, 4.0]
    """

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.hardswish(input, self.inplace)


class LeakyReLU(Module):
    """Applies `F.leaky_relu`.

    Args:
        negative_slope, inplace: As for that function.

    Example:
        >>> sw.nn.LeakyReLU(0.25)([-2.0, 3.0]).tolist()
        [-0.5, 3.0]
    """

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(Module):
    """Applies `F.elu`.

    Args:
        alpha, inplace: As for that function.

    Example:
        >>> sw.nn.ELU()([-sw.inf, 3.0]).tolist()
        [-1.0, 3.0]
    """

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)


class Softplus(Module):
    """Applies `F.softplus`.

    Args:
        beta, threshold: As for that function.

    Example:
        >>> round(sw.nn.Softplus()(0.0).item(), 3)
        0.693
    """

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: TensorLike) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)


class Mish(Module):
    """Applies `F.mish`.

    Args:
        inplace: As for that function.

    Example:
        >>> round(sw.nn.Mish()(1.0).item(), 3)
        0.865
    """

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.mish(input, self.inplace)


class PReLU(Module):
    """Applies `F.prelu`, with slopes that it learns.

    Args:
        num_parameters: 1, or the number of channels.
        init: What the slopes start from.
        device, dtype: Those of the parameter; the CPU and float32 by default.

    Example:
        >>> sw.nn.PReLU()([-2.0, 3.0]).tolist()
        [-0.5, 3.0]
    """

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = as_count(num_parameters, "num_parameters"), init
        self.weight = Parameter(full(num_parameters, float(init), device=device, dtype=dtype))

    def forward(self, input: TensorLike) -> Tensor:
        return F.prelu(input, self.weight)
