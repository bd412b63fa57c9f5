"""Teams: equal parts of a work-group, each of which shares one sum or one line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

from stridewise.core.dtypes import DType
from stridewise.core.strides import ceil_div
from stridewise.ir.accumulator import State
from stridewise.ir.arrays import shared_array
from stridewise.ir.builder import Builder, block_count
from stridewise.ir.target import Target
from stridewise.ir.values import Value, as_index, greater, lesser, select

WARP = 32  # neighbouring work-items, whose accesses to neighbouring memory are made as one
ENOUGH_GROUPS = 256  # about two for each multiprocessor of the largest GPUs


class Teams(NamedTuple):
    """How a work-group is divided. `size` is a power of two."""

    size: int
    interleave: bool = False  # whether neighbouring work-items belong to neighbouring teams

    def groups(self, target: Target, teams: int) -> int:
        """Return how many work-groups hold so many teams."""
        return ceil_div(teams * self.size, target.group_size)


class Team:
    """A work-item's team, which combines values of some dtypes. The whole group must take part."""

    def __init__(
        self, k: Builder, teams: Teams, item: Value, dtypes: Sequence[DType], lanes: int = 1
    ) -> None:
        count = k.target.group_size // teams.size
        self._k, self._size, self._item, self._lanes = k, teams.size, item, lanes
        if teams.interleave:
            self._stride, (self.member, self.number) = count, k.unravel(item, (teams.size, count))
        else:
            self._stride, (self.number, self.member) = 1, k.unravel(item, (count, teams.size))
        self._leader = item - self.member * self._stride
        shared = dtypes if teams.size > 1 else ()
        self._cells = [shared_array(k, dtype, k.target.group_size, lanes) for dtype in shared]

    def merged(self, state: State, merge: Callable[[State, State], State]) -> State:
        """Emit a tree that merges the members' states, and return its result to each."""
        if self._size == 1:
            return state
        k = self._k
        self._publish(state)
        for half in (self._size >> level for level in range(1, self._size.bit_length())):
            k.barrier()
            with k.when(self.member < half):
                other = self._state_of(self._item + half * self._stride)
                self._publish(merge(self._state_of(self._item), other))
        k.barrier()
        result = self._state_of(self._leader)
        k.barrier()
        return result

    def running(
        self, value: Value, step: Callable[[Value, Value], Value], carried: Value
    ) -> tuple[Value, Value]:
        """Return `carried` joined with the values of the members before this one, and of all."""
        if self._size == 1:
            return carried, step(carried, value)
        k = self._k

        def behind(distance: int) -> Value:
            return self._state_of(greater(self._item - distance * self._stride, self._leader))[0]

        for distance in (1 << level for level in range(self._size.bit_length() - 1)):
            self._publish([value])
            k.barrier()
            value = select(self.member < distance, value, step(behind(distance), value))
            k.barrier()
        self._publish([step(carried, value)])
        k.barrier()
        before = select(self.member < 1, carried, behind(1))
        (total,) = self._state_of(self._leader + (self._size - 1) * self._stride)
        k.barrier()
        return before, total

    def _publish(self, state: State) -> None:
        for cells, part in zip(self._cells, state, strict=True):
            cells.store((self._item, 0), part)

    def _state_of(self, item: Value) -> State:
        return [cells.load((item, 0), self._lanes) for cells in self._cells]


@contextmanager
def in_teams(
    k: Builder, teams: Teams, dtypes: Sequence[DType], *extents: Value
) -> Iterator[tuple[list[Value], Team, Value]]:
    """Give each point of a grid to a team. Yield the point, the team, and whether it may write.

    Spare teams of the last group repeat the last point, since all must reach each barrier.
    """
    points, per_group = prod(extents, start=as_index(1)), k.target.group_size // teams.size
    with k.groups(block_count(points, per_group)) as ((group,), item):
        team = Team(k, teams, item, dtypes)
        point = group * per_group + team.number
        yield k.unravel(lesser(point, points - 1), extents), team, point < points


def added(a: State, b: State) -> State:
    """Return the sums of two states: the `merge` of plain totals."""
    return [x + y for x, y in zip(a, b, strict=True)]
