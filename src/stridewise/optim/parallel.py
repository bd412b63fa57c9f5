"""Data-parallel training through mpi4py: every rank has the model, and a share of each batch.

Elements travel in logical order, so ranks may differ in layouts and devices. Arguments are judged
only once they are known to be alike on all ranks, so that no rank raises while others wait.
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import accumulate, zip_longest
from typing import Any

import numpy as np

from stridewise.core.dtypes import DType, NDArray, arithmetic_dtype
from stridewise.core.errors import ArgumentError, DTypeError
from stridewise.ops.creation import empty
from stridewise.ops.joining import split
from stridewise.tensors.dispatch import check_writable
from stridewise.tensors.modes import set_recording
from stridewise.tensors.tensor import Tensor

_MESSAGE_SIZE = 1 << 30  # before MPI 4, a count has 32 bits


def average_gradients(parameters: Iterable[Tensor], *, comm: Any = None) -> None:
    """Replace each gradient, in place, by its mean over the ranks of `comm`, or else of the world.

    Every rank must call this, with the same parameters in the same order. A missing gradient counts
    as zero, and stays None if all ranks lack it. 16-bit floats are added in float32.
    """
    comm = _mpi().COMM_WORLD if comm is None else comm
    tensors = _agreed("average_gradients", parameters, comm)
    if not any(x.requires_grad for x in tensors):
        raise ArgumentError(
            f"average_gradients: none of these {len(tensors)} tensors requires gradients.\n"
            "Give it model.parameters()."
        )
    counts = np.array([x.grad is not None for x in tensors], np.int32)
    _add_over_ranks(counts, comm)
    used = [x for x, count in zip(tensors, counts, strict=True) if count]
    with set_recording(False):
        for dtype in dict.fromkeys(arithmetic_dtype(x.dtype) for x in used):
            group = [x for x in used if arithmetic_dtype(x.dtype) == dtype]
            flat, means = _pack(group, [x.grad for x in group], dtype)
            _add_over_ranks(flat.numpy(), comm)
            flat /= comm.size
            for x, mean in zip(group, means, strict=True):
                if x.grad is None:
                    x.grad = mean.copy()
                else:
                    x.grad.copy_from(mean)


def broadcast_state(
    state: Mapping[str, Tensor] | Iterable[Tensor], *, root: int = 0, comm: Any = None
) -> None:
    """Overwrite tensors with those of rank `root`. Every rank of `comm` must call this.

    Give it `model.state_dict()`, which has buffers such as batch norm's statistics too.
    """
    comm = _mpi().COMM_WORLD if comm is None else comm
    tensors = _agreed(f"broadcast_state from rank {root}", state, comm)
    if root not in range(comm.size):
        raise ArgumentError(f"broadcast_state: there is no rank {root!r} among {comm.size}.")
    for x in tensors:
        check_writable(x, "broadcast_state")
    with set_recording(False):
        for dtype in dict.fromkeys(x.dtype for x in tensors):
            group = [x for x in tensors if x.dtype == dtype]
            flat, received = _pack(group, group, dtype)
            for message in _messages(flat.numpy().view(np.uint8)):
                comm.Bcast(message, root)
            if comm.rank != root:
                for x, values in zip(group, received, strict=True):
                    x.copy_from(values)


def _mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, where it finds no MPI library
        raise ImportError(
            "data-parallel training needs an MPI library, such as Open MPI, and the `mpi` extra: "
            'in a clone of Stridewise, pip install ".[mpi]".'
        ) from error
    return MPI


def _agreed(call: str, given: Any, comm: Any) -> list[Tensor]:
    """Return the given tensors, or raise on every rank if the ranks' calls differ."""
    if isinstance(given, Tensor) or not isinstance(given, Iterable):
        given = [given]
    named = list(given.items() if isinstance(given, Mapping) else enumerate(given))
    lines = [f"a call of {call}", *(f"{_describe(x)} at {name!r}" for name, x in named)]
    if len(set(comm.allgather(sha256("\n".join(lines).encode()).digest()))) > 1:
        rows = zip_longest(*comm.allgather(lines), fillvalue="nothing more")
        row = next(row for row in rows if len(set(row)) > 1)
        rank = next(rank for rank, line in enumerate(row) if line != row[0])
        raise ArgumentError(
            f"{call}: the ranks disagree, so nothing was changed.\n"
            f"  rank 0 has {row[0]}\n  rank {rank} has {row[rank]}"
        )
    for name, x in named:
        if not isinstance(x, Tensor):
            raise DTypeError(
                f"{call} takes tensors, but has {_describe(x)} at {name!r}.\n"
                "Give it a model's parameters() or state_dict()."
            )
    return [x for _, x in named]


def _describe(x: object) -> str:
    if not isinstance(x, Tensor):
        return f"a {type(x).__name__}"
    access = "" if x.writable else "read-only "
    return f"{access}{x.dtype} {x.shape}{' requiring gradients' if x.requires_grad else ''}"


def _pack(
    models: Sequence[Tensor], values: Sequence[Tensor | None], dtype: DType
) -> tuple[Tensor, list[Tensor]]:
    """Return one row on the CPU that holds the values, or zeros, and a view like each model."""
    *cuts, size = accumulate(x.size for x in models)
    flat = empty(size, dtype=dtype)
    views = [part.reshape(x.shape) for part, x in zip(split(flat, cuts), models, strict=True)]
    for view, value in zip(views, values, strict=True):
        view.copy_from(0 if value is None else value)
    return flat, views


def _add_over_ranks(array: NDArray, comm: Any) -> None:
    for message in _messages(array):
        comm.Allreduce(_mpi().IN_PLACE, message)


def _messages(array: NDArray) -> list[NDArray]:
    return [array[start : start + _MESSAGE_SIZE] for start in range(0, array.size, _MESSAGE_SIZE)]
