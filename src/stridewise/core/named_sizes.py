"""`NamedSizes`: the sizes of the axes that a layout's letters name."""

from typing import TYPE_CHECKING

from stridewise.core.errors import LayoutError
from stridewise.core.layout import Layout
from stridewise.core.shapes import Shape

SIZE_LETTERS = {"batch": "NO", "channels": "CI", "height": "H", "width": "WL"}


class NamedSizes:
    """A base for whatever has a logical shape and a layout."""

    if TYPE_CHECKING:

        @property
        def shape(self) -> Shape: ...  # noqa: D102
        @property
        def layout(self) -> Layout | str: ...  # noqa: D102

    @property
    def batch(self) -> int:
        """The size of the axis that the layout calls N (or O), or 1 if there is none."""
        return self._named_size("batch")

    @property
    def channels(self) -> int:
        """The size of the axis that the layout calls C (or I), or 1 if there is none."""
        return self._named_size("channels")

    @property
    def height(self) -> int:
        """The size of the axis that the layout calls H, or 1 if there is none."""
        return self._named_size("height")

    @property
    def width(self) -> int:
        """The size of the axis that the layout calls W (or L), or 1 if there is none."""
        return self._named_size("width")

    def _named_axis(self, name: str) -> int | None:
        letters = "NCHW" if isinstance(self.layout, str) else self.layout.axes  # a str is blocked
        if self.shape and not letters:
            raise LayoutError(f"the {len(self.shape)} axes of shape {self.shape} have no names.")
        return next(
            (axis for axis, letter in enumerate(letters) if letter in SIZE_LETTERS[name]), None
        )

    def _named_size(self, name: str) -> int:
        axis = self._named_axis(name)
        return 1 if axis is None else self.shape[axis]
