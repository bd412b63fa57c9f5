"""The backward pass. Nodes are visited youngest first, an order that needs no recursion."""

from __future__ import annotations

import heapq
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from stridewise.core.errors import Error
from stridewise.core.locks import fork_safe
from stridewise.tensors.autograd.flows import Flow, shares_of
from stridewise.tensors.autograd.nodes import Node
from stridewise.tensors.modes import set_recording

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

_accumulating = fork_safe(threading.RLock())  # threads may share a leaf


def propagate(
    start: Node, grad: Tensor, wants: Callable[[Node], bool], *, frees: bool
) -> Iterator[tuple[Node, Flow]]:
    """Yield each node that `wants` a gradient, with the whole of it, as soon as that is known."""
    totals = {start: Flow(grad).into(start)}
    queue = [(-start.birth, start)]
    narrow_sums: set[Node] = set()  # of 16 bits, in which a long sum would stall
    del start, grad
    while queue:
        _, node = heapq.heappop(queue)
        total = totals.pop(node)
        if node in narrow_sums:
            narrow_sums.remove(node)
            total = total.into(node)
        yield node, total
        if node.backward is None:
            continue
        wanted = [parent is not None and wants(parent) for parent in node.parents]
        try:
            shares = shares_of(node, total, wanted)
        except Error as error:
            if node.origin:
                place = f"This is in the gradient of {node.name}, at {node.origin}."
                error.args = (f"{error}\n{place}",)
            raise
        for parent, share, is_wanted in zip(node.parents, shares, wanted, strict=False):
            if parent is None or share is None or not is_wanted:
                continue
            share = share.into(parent)
            if parent in narrow_sums:
                totals[parent] = totals[parent].widened().joined(share)
            elif parent in totals:
                if parent.form.dtype.itemsize == 2:
                    narrow_sums.add(parent)
                totals[parent] = totals[parent].joined(share)
            else:
                totals[parent] = share
                heapq.heappush(queue, (-parent.birth, parent))
        del total, shares
        if frees:
            node.release()


def accumulate(start: Node, grad: Tensor, retain_graph: bool) -> None:
    """Add the gradient of each leaf, and of each node that keeps one, to its `grad`."""
    with set_recording(False):
        for node, total in propagate(start, grad, lambda node: True, frees=not retain_graph):
            with _accumulating:
                if (so_far := node.grad) is not None:
                    so_far += total.gradient()
                elif node.backward is None and total.can_become_grad(node.form):
                    node.grad = total.values.detach()
                elif node.keeps_grad:
                    node.grad = total.gradient().to(layout=node.form.layout, copy=True)
