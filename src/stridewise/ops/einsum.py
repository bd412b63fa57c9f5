"""Einstein summation, as a chain of matrix products."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple, TypeAlias

from stridewise.core.dtypes import arithmetic_dtype
from stridewise.core.errors import ArgumentError, DTypeError, ShapeError
from stridewise.core.promotion import promote
from stridewise.ops.linear_algebra import grouped
from stridewise.ops.manipulation import moveaxis, permute_dims
from stridewise.tensors.coercion import TensorLike, as_tensors
from stridewise.tensors.dispatch import apply, deliver
from stridewise.tensors.primitives.views import Diagonal
from stridewise.tensors.replay import replayed
from stridewise.tensors.tensor import Tensor

Label: TypeAlias = str | int  # a letter, or one of the ellipsis's axes, counted from its end

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Term(NamedTuple):
    tensor: Tensor
    labels: list[Label]

    def axes(self, labels: Sequence[Label]) -> list[int]:
        return [self.labels.index(label) for label in labels]


@replayed
def einsum(subscripts: str, /, *operands: TensorLike, out: Tensor | None = None) -> Tensor:
    """Return a sum of products in NumPy's notation.

    Operands are multiplied two at a time, taking first the pair that has the smallest result.

    Args:
        subscripts: A letter for each axis of each operand, and after "->" for each of the result.
            The other letters are summed over.
        *operands: The tensors.
        out: A tensor to write the result into.

    Example:
        >>> sw.einsum("nchw,oc->nohw", sw.ones((2, 3, 4, 4)), sw.ones((8, 3))).shape
        (2, 8, 4, 4)
    """
    tensors = as_tensors(*operands)
    inputs, output = _parse(subscripts, tensors)
    sizes = _sizes(subscripts, inputs)
    dtype = promote(*(x.dtype for x in tensors))
    # Only a lone matrix product rounds 16-bit floats once by itself.
    wide = dtype if len(tensors) <= 2 else arithmetic_dtype(dtype)
    terms = [_simplified(_Term(x.to(dtype=wide), labels), sizes) for x, labels in inputs]

    def kept(pair: Sequence[int]) -> set[Label]:
        """Return the labels of some terms that the result or another term still needs."""
        elsewhere = {x for i, term in enumerate(terms) if i not in pair for x in term.labels}
        return {x for i in pair for x in terms[i].labels} & {*output, *elsewhere}

    while len(terms) > 1:
        pairs = combinations(range(len(terms)), 2)
        pair = min(pairs, key=lambda pair: prod(sizes[label] for label in kept(pair)))
        product = _contracted(terms[pair[0]], terms[pair[1]], kept(pair), sizes)
        terms = [*(term for i, term in enumerate(terms) if i not in pair), product]
    last = _summed(terms[0], set(output))
    return deliver(permute_dims(last.tensor, last.axes(output)).to(dtype=dtype), out, "einsum")


def _parse(subscripts: str, tensors: Sequence[Tensor]) -> tuple[list[_Term], list[Label]]:
    """Return the operands with their labels, and the result's labels."""
    if not isinstance(subscripts, str):
        raise DTypeError(f'einsum takes subscripts first, such as "ij,jk", not {subscripts!r}.')
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    matches = [_TERM.fullmatch(text) for text in (*left.split(","), right)]
    *given, wanted = parts = [match.groups("") for match in matches if match]
    if len(parts) != len(matches):
        raise ArgumentError(
            f"einsum: {subscripts!r} is not terms of letters, with one ... at most."
        )
    if len(given) != len(tensors):
        raise ArgumentError(
            f"einsum: {subscripts!r} is for {len(given)} operands, not {len(tensors)}."
        )

    terms = []
    for (before, dots, after), x in zip(given, tensors, strict=True):
        unnamed = x.ndim - len(before + after)
        if unnamed < 0 or (unnamed and not dots):
            raise ShapeError(f"einsum: {before + dots + after!r} does not fit shape {x.shape}.")
        terms.append(_Term(x, [*before, *range(-unnamed, 0), *after]))
    counts = Counter(label for term in terms for label in term.labels)
    ellipsis = sorted(label for label in counts if isinstance(label, int))
    if not arrow:
        used_once = sorted(x for x in counts if isinstance(x, str) and counts[x] == 1)
        return terms, [*ellipsis, *used_once]
    before, dots, after = wanted
    output: list[Label] = [*before, *ellipsis, *after]
    if len(set(output)) < len(output) or not set(output) <= set(counts) or (ellipsis and not dots):
        raise ArgumentError(
            f"einsum: the result of {subscripts!r} must have distinct letters from the operands, "
            "and their ... if they use it."
        )
    return terms, output


def _sizes(subscripts: str, terms: Sequence[_Term]) -> dict[Label, int]:
    """Return each label's size. A size of 1 broadcasts between operands, but not within one."""
    sizes: dict[Label, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            known = sizes.setdefault(label, size)
            if x.shape[labels.index(label)] != size or (size != known and 1 not in (size, known)):
                name = label if isinstance(label, str) else "..."
                raise ShapeError(
                    f"einsum: {name!r} in {subscripts!r} has different sizes in the shapes "
                    f"{', '.join(str(term.tensor.shape) for term in terms)}."
                )
            sizes[label] = known if size == 1 else size
    return sizes


def _simplified(term: _Term, sizes: dict[Label, int]) -> _Term:
    """Take the diagonal of each repeated label, and drop the axes that only broadcast."""
    x, labels = term
    for label, count in Counter(labels).items():
        for _ in range(count - 1):
            pair = [axis for axis, other in enumerate(labels) if other == label][:2]
            x = apply(Diagonal(), moveaxis(x, pair, (-2, -1)))
            labels = [*(other for axis, other in enumerate(labels) if axis not in pair), label]
    spread = [x.shape[axis] != sizes[label] for axis, label in enumerate(labels)]
    x = x.squeeze([axis for axis, drops in enumerate(spread) if drops])
    return _Term(x, [label for label, drops in zip(labels, spread, strict=True) if not drops])


def _summed(term: _Term, kept: set[Label]) -> _Term:
    x, lost = term.tensor, [label for label in term.labels if label not in kept]
    if not lost:
        return term
    return _Term(x.sum(term.axes(lost), dtype=x.dtype), [y for y in term.labels if y in kept])


def _contracted(a: _Term, b: _Term, kept: set[Label], sizes: dict[Label, int]) -> _Term:
    a, b = _summed(a, {*kept, *b.labels}), _summed(b, {*kept, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in kept]
    inner = [label for label in a.labels if label not in kept]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    left = grouped(a.tensor, *map(a.axes, (batch, rows, inner)))
    right = grouped(b.tensor, *map(b.axes, (batch, inner, columns)))
    labels = [*batch, *rows, *columns]
    product = left @ right if inner else left * right
    return _Term(product.reshape([sizes[label] for label in labels]), labels)
