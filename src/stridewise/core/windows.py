"""The geometry of sliding windows along one axis, with PyTorch's conventions."""

from typing import NamedTuple, TypeAlias

from stridewise.core.errors import ShapeError
from stridewise.core.strides import ceil_div

Padding: TypeAlias = tuple[int, int]


class Reach(NamedTuple):
    """The input positions that one window covers, and its share of an average's divisor."""

    start: int
    stop: int
    step: int
    divisor: int

    @property
    def taps(self) -> range:
        """The positions."""
        return range(self.start, self.stop, self.step)


class Window(NamedTuple):
    """A window of `size` taps, `dilation` apart, that moves by `stride` over a padded axis."""

    size: int
    stride: int = 1
    padding: Padding = (0, 0)
    dilation: int = 1
    overhangs: bool = False  # whether a last window may run past the padding: "ceil mode"

    @property
    def extent(self) -> int:
        """The distance that the window covers, gaps included."""
        return (self.size - 1) * self.dilation + 1

    def count(self, length: int) -> int:
        """Return how many windows there are on an axis of `length`."""
        room = length + sum(self.padding) - self.extent
        count = 1 + (ceil_div(room, self.stride) if self.overhangs else room // self.stride)
        if self.overhangs and (count - 1) * self.stride >= length + self.padding[0]:
            count -= 1  # it would start beyond the input
        if count < 1:
            raise ShapeError(
                f"a window that covers {self.extent} does not fit in an axis of {length} "
                f"with padding {self.padding}."
            )
        return count

    def positions(self, tap: int, count: int) -> slice:
        """Return where on the padded axis one tap of the first `count` windows lies."""
        first = tap * self.dilation
        return slice(first, first + (count - 1) * self.stride + 1, self.stride)

    def reaches(self, length: int, counts_padding: bool = False) -> list[Reach]:
        """Return what each window covers of an axis of `length`, padding left out."""
        found = []
        for index in range(self.count(length)):
            first = index * self.stride - self.padding[0]
            start = first if first >= 0 else first % self.dilation
            stop = min(first + self.extent, length)
            padded_stop = min(first + self.extent, length + self.padding[1])
            counted = padded_stop - first if counts_padding else stop - start
            found.append(Reach(start, stop, self.dilation, ceil_div(counted, self.dilation)))
        return found


def adaptive_reaches(length: int, count: int) -> list[Reach]:
    """Return `count` windows that share an axis of `length` as evenly as whole positions allow."""
    bounds = [(i * length // count, ceil_div((i + 1) * length, count)) for i in range(count)]
    return [Reach(start, stop, 1, stop - start) for start, stop in bounds]


class Shares(NamedTuple):
    """In place of a `Window`: as many adaptive windows as the result has positions."""

    size: int

    def reaches(self, length: int) -> list[Reach]:
        """Return what each window covers of an axis of `length`."""
        return adaptive_reaches(length, self.size)
