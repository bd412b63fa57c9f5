"""Tables of learned vectors."""

from stridewise.backends.registry import DeviceLike
from stridewise.core.dtypes import DTypeLike
from stridewise.nn import functional as F
from stridewise.nn.functional.arguments import as_count
from stridewise.nn.functional.indices import padding_row
from stridewise.nn.module import Module
from stridewise.nn.parameter import Parameter
from stridewise.random import normal
from stridewise.tensors.coercion import TensorLike
from stridewise.tensors.tensor import Tensor


class Embedding(Module):
    """Looks up a learned vector for each index.

    Args:
        num_embeddings: The number of rows in the table.
        embedding_dim: The length of each.
        padding_idx: A row that starts at zero and is not trained.
        device, dtype: Those of the parameters; the CPU and float32 by default.

    Example:
        >>> sw.nn.Embedding(100, 8)([[5, 17, 5]]).shape
        (1, 3, 8)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.num_embeddings = as_count(num_embeddings, "num_embeddings")
        self.embedding_dim = as_count(embedding_dim, "embedding_dim")
        self.padding_idx = None if padding_idx is None else padding_row(padding_idx, num_embeddings)
        table = normal(size=(num_embeddings, embedding_dim), device=device, dtype=dtype)
        if self.padding_idx is not None:
            table[self.padding_idx] = 0
        self.weight = Parameter(table)

    def forward(self, input: TensorLike) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)
