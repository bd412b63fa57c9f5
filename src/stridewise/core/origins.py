"""Finding the user's line behind a call."""

import os
import sys
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_line() -> str:
    """Return "file:line" of the innermost frame that is not ours."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        path = frame.f_code.co_filename
        if not path.startswith(_PACKAGE) and frame.f_globals.get("__name__") != "contextlib":
            return f"{path}:{frame.f_lineno}"
        frame = frame.f_back
    return "an unknown line"
