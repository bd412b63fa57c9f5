"""`Watch`: runs a function under `sys.settrace`, and tells `Reach` of each line before it runs."""

from __future__ import annotations

import dis
import gc
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from stridewise.core.errors import TraceError
from stridewise.transforms.state.mentions import Listing, listing_of
from stridewise.transforms.state.obstacles import Untraceable
from stridewise.transforms.state.reach import Reach
from stridewise.transforms.state.trust import is_standard, is_trusted, package_of

Result = TypeVar("Result")

# Whatever these call is no part of the function: drivers, imports, and the showing of warnings.
_MUTED = ("stridewise.backends", "importlib", "_frozen_importlib", "warnings")


class Watch:
    """`give_up` hears of the first obstacle, before the line that has it. Watching ends there."""

    def __init__(self, reach: Reach, give_up: Callable[[Untraceable], None]) -> None:
        self.is_on = True
        self._reach, self._give_up = reach, give_up
        self._lines_seen: set[tuple[int, int, int]] = set()
        self._muted_by: object = None
        self._thread = threading.get_ident()
        self._caught: TraceError | None = None

    def run(self, function: Callable[[], Result]) -> Result:
        """Return the function's result. A debugger or a measure of coverage misses this run."""
        before, ours = sys.gettrace(), self._on_call
        gc.callbacks.append(self._on_collection)
        sys.settrace(ours)
        try:
            result: Result = sys.call_tracing(function, ())  # even from a debugger's prompt
            was_replaced = sys.gettrace() is not ours
        finally:
            sys.settrace(before)
            gc.callbacks.remove(self._on_collection)
        if self._caught:  # the function went on by a way that the eager call would not take
            raise self._caught
        if was_replaced and self.is_on:
            self._give_up(Untraceable("a debugger took over while it was traced", may_pass=True))
        return result

    def site(self) -> tuple[Listing, dis.Positions] | None:
        """Return the expression that the innermost watched frame is working out."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_trace != self._on_event:
            frame = frame.f_back
        if frame is None:
            return None
        listing = listing_of(frame.f_code)
        return listing, listing.span_at(frame.f_lasti)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._muted_by or not self.is_on:
            return None
        module, code = frame.f_globals.get("__name__"), frame.f_code
        if str(module).startswith(_MUTED) or _prints(frame):
            self._muted_by, frame.f_trace_lines = frame, False
            return self._on_muted_event
        is_known = self._reach.knows(code)
        if is_trusted(module) or (not is_known and is_standard(package_of(module))):
            return None
        try:
            if not is_known and set(code.co_freevars) - {"__class__"}:
                raise Untraceable(f"it comes to call {code.co_qualname} by a way that is not seen")
            self._reach.enter(code)
        except Untraceable as obstacle:
            self._object(obstacle, frame)
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self.is_on and event == "line":
            line = id(frame.f_code), id(frame.f_globals), frame.f_lineno
            if line not in self._lines_seen:
                self._lines_seen.add(line)
                self._on_line(frame)
        elif self.is_on and event == "exception" and not self._caught:
            errors = (argument[1], getattr(argument[1], "__context__", None))
            self._caught = next((x for x in errors if isinstance(x, TraceError)), None)
        return self._on_event

    def _on_line(self, frame: FrameType) -> None:
        listing = listing_of(frame.f_code)
        try:
            for mention in listing.lines.get(frame.f_lineno, ()):
                self._reach.mention(mention, listing, frame)
        except Untraceable as obstacle:
            self._object(obstacle, frame)

    def _object(self, obstacle: Untraceable, frame: FrameType) -> None:
        while frame.f_back and is_standard(package_of(frame.f_globals.get("__name__"))):
            frame = frame.f_back
        obstacle.cause += f" ({frame.f_code.co_filename}:{frame.f_lineno})"
        self._give_up(obstacle)

    def _on_muted_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return":
            self._muted_by = None
        return self._on_muted_event

    def _on_collection(self, phase: str, details: dict[str, int]) -> None:
        """Pass over the finalisers of whatever the collector happens to free."""
        if threading.get_ident() == self._thread and self._muted_by in (None, gc):
            self._muted_by = gc if phase == "start" else None


def _prints(frame: FrameType) -> bool:
    """Whether a frame is a method of a standard stream, as a notebook writes them in Python."""
    code = frame.f_code
    if code.co_name not in ("write", "flush") or not code.co_argcount:
        return False
    stream = frame.f_locals.get(code.co_varnames[0])
    return stream is sys.stdout or stream is sys.stderr
