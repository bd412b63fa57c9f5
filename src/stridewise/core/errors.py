"""Our exceptions. Each also derives from the built-in that a NumPy user would catch."""


class Error(Exception):
    """The base of every error that Stridewise raises."""

    def add_context(self, operation: str, operands: str) -> None:
        """Name the operation, and list its operands between the fault and any advice."""
        fault, *advice = str(self).split("\n")
        self.args = ("\n".join([f"{operation}: {fault}", operands, *advice]),)


class ArgumentError(Error, ValueError):
    """An option has a value that makes no sense."""


class ShapeError(Error, ValueError):
    """Sizes do not fit each other or the operation."""


class LayoutError(Error, ValueError):
    """A layout is unknown, or does not fit the tensor."""


class DTypeError(Error, TypeError):
    """A dtype or a Python type does not fit the operation."""


class BoundsError(Error, IndexError):
    """An index is invalid, or a view would reach outside its memory."""


class AxisError(Error, ValueError, IndexError):
    """An axis does not exist, or is named twice."""


class RangeError(Error, OverflowError, ValueError):
    """A Python number does not fit the dtype that it must take."""


class DivisionError(Error, ZeroDivisionError):
    """An integer was divided by zero."""


class ReadOnlyError(Error, ValueError):
    """A read-only tensor was written to."""


class DeviceError(Error, ValueError):
    """A device is unknown or unusable."""


class SharingError(Error, BufferError, ValueError):
    """Memory cannot be shared in the way that was asked for."""


class GradientError(Error, RuntimeError):
    """A gradient cannot be found, or would be lost."""


class TraceError(Error, TypeError):
    """A value was needed while `compile` was tracing, when there are none yet."""


class NaNError(Error, FloatingPointError):
    """An operation made a NaN while `detect_nan` was on."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class FormatError(Error, ValueError):
    """A file is damaged, or its format cannot hold what was given."""


class UnsupportedError(Error, NotImplementedError):
    """A model uses an operator, an attribute or a dtype that cannot be run, or passes a limit."""
