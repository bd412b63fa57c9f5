"""`record`: a copy of what each layer of a network gives, ours or PyTorch's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from stridewise.core.errors import ArgumentError, DTypeError
from stridewise.io.input_file import abridged, quote
from stridewise.io.records import unused_name
from stridewise.tensors.tensor import Tensor

_ROOT = "output"  # the network itself has no name
_MOST_NAMES_LISTED = 12


@contextmanager
def record(module: Any, *, only: str | Sequence[str] = "*") -> Iterator[dict[str, Any]]:
    """Within a `with` block, copy the output of a module and of each one below it.

    It gives a dict by dotted name, in the order in which the modules finished, for `compare_runs`
    or `save`. The network's own result is "output". A module's second call is "name#2", and the
    parts of a result with several tensors are "name:0" or "name:key". The copies are on the CPU,
    have no gradients, and are PyTorch's tensors if the module is PyTorch's.

    Args:
        module: An `sw.nn.Module`, or a `torch.nn.Module`.
        only: The names of the modules to record, in which * and ? are wildcards.

    Example:
        >>> net = sw.nn.Sequential(sw.nn.Linear(4, 3), sw.nn.ReLU())
        >>> with sw.record(net) as seen:
        ...     y = net(sw.ones((2, 4)))
        >>> {name: x.shape for name, x in seen.items()}
        {'0': (2, 3), '1': (2, 3), 'output': (2, 3)}
    """
    if not hasattr(module, "named_modules"):
        raise DTypeError(f"record takes our Module or PyTorch's, not {type(module).__name__}.")
    layers = [(name or _ROOT, layer) for name, layer in module.named_modules()]
    chosen = _matching([name for name, _ in layers], [only] if isinstance(only, str) else only)
    seen: dict[str, Any] = {}
    with ExitStack() as hooks:
        for name, layer in layers:
            if name in chosen:
                hooks.enter_context(layer.register_forward_hook(partial(_keep, seen, name)))
        yield seen


def _matching(names: list[str], patterns: Sequence[str]) -> set[str]:
    chosen = set()
    for pattern in patterns:
        if not (matches := {name for name in names if fnmatchcase(name, pattern)}):
            listed = abridged([quote(name) for name in names], _MOST_NAMES_LISTED)
            raise ArgumentError(f"no module is named {pattern!r}. There are {listed}.")
        chosen |= matches
    return chosen


def _keep(seen: dict[str, Any], name: str, layer: object, args: object, result: object) -> None:
    copies = dict(_copies(name, result))
    for label, copy in copies.items():
        seen[unused_name(label if len(copies) > 1 else name, seen)] = copy


def _copies(name: str, result: Any) -> Iterator[tuple[str, Any]]:
    """Copy at once: the next layer may work in place."""
    if isinstance(result, Tensor) or hasattr(result, "data_ptr"):
        yield name, result.detach().to("cpu", copy=True)
    elif isinstance(result, (Mapping, list, tuple)):
        for key, part in result.items() if isinstance(result, Mapping) else enumerate(result):
            yield from _copies(f"{name}:{key}", part)
