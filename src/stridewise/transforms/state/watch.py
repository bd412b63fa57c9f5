"""`Watch`: runs a function under `sys.settrace`, and reports each line before it runs."""

from __future__ import annotations

import dis
import gc
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from stridewise.core.errors import TraceError
from stridewise.transforms.state.environment import Environment
from stridewise.transforms.state.mentions import Listing, Use, listing_of
from stridewise.transforms.state.obstacles import Untraceable
from stridewise.transforms.state.trust import is_standard, is_trusted, package_of

Result = TypeVar("Result")

# Whatever runs inside these is no part of the function: drivers, imports, the showing of warnings,
# and the finalisers and signal handlers that interrupt the tracer.
_MUTED = (
    "stridewise.backends", "stridewise.transforms.compiler.tracing", "importlib",
    "_frozen_importlib", "warnings",
)  # fmt: skip
# The standard library keeps its place in `deepcopy` and `repr` by these, and shows nothing of them.
_BOOKKEEPING = {"id", "get_ident"}


class Site(NamedTuple):
    """An expression that is being worked out, and how many lines have started before it."""

    listing: Listing
    span: dis.Positions
    moment: int


class Watch:
    """`give_up` hears of the first obstacle, before the line that has it. Watching ends there."""

    def __init__(self, environment: Environment, give_up: Callable[[Untraceable], None]) -> None:
        self.is_on = True
        self._environment, self._give_up = environment, give_up
        self._lines_seen: set[tuple[int, int, int]] = set()
        self._starts: defaultdict[tuple[Listing, int | None], Counter[int]] = defaultdict(Counter)
        self._moment = 0
        self._muted_by: object = None
        self._thread = threading.get_ident()
        self._caught: TraceError | None = None

    def run(self, function: Callable[[], Result]) -> Result:
        """Return the function's result. A debugger or a measure of coverage misses this run."""
        before, ours = sys.gettrace(), self._on_call
        # The first and the last, so that others' callbacks run between them.
        first, last = (partial(self._on_collection, phase) for phase in ("start", "stop"))
        gc.callbacks.insert(0, first)
        gc.callbacks.append(last)
        sys.settrace(ours)
        try:
            result: Result = sys.call_tracing(function, ())  # even from a debugger's prompt
            was_replaced = sys.gettrace() is not ours
        finally:
            sys.settrace(before)
            gc.callbacks.remove(first)
            gc.callbacks.remove(last)
        if self._caught:  # the function went on by a way that the eager call would not take
            raise self._caught
        if was_replaced and self.is_on:
            self._give_up(Untraceable("a debugger took over while it was traced", may_pass=True))
        return result

    def site(self) -> Site | None:
        """Return the expression that the innermost watched frame is working out."""
        for listing, offset in self._places():
            return Site(listing, listing.span_at(offset), self._moment)
        return None

    def is_in_try(self) -> bool:
        """Whether an error raised now might be caught by the function."""
        return any(listing.is_caught(offset) for listing, offset in self._places())

    def times_run(self, use: Use) -> int:
        """Return how often, at most, an instruction has run."""
        starts = self._starts[use.listing, use.listing.span(use.position).lineno]
        return sum(n for start, n in starts.items() if start <= use.listing.offset(use.position))

    def _places(self) -> Iterator[tuple[Listing, int]]:
        frame: FrameType | None = sys._getframe()
        while frame:
            if frame.f_trace == self._on_event:
                yield listing_of(frame.f_code), frame.f_lasti
            frame = frame.f_back

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._muted_by or not self.is_on:
            return None
        module, code = frame.f_globals.get("__name__"), frame.f_code
        if str(module).startswith(_MUTED) or _prints(frame):
            self._muted_by, frame.f_trace_lines = frame, False
            return self._on_muted_event
        is_known = self._environment.knows(code)
        if is_trusted(module) or (not is_known and is_standard(package_of(module))):
            return None
        try:
            if not is_known and set(code.co_freevars) - {"__class__"}:
                raise Untraceable(f"it comes to call {code.co_qualname} by a way that is not seen")
            self._environment.enter(code)
        except Untraceable as obstacle:
            self._object(obstacle, frame)
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self.is_on and event == "line":
            self._moment += 1
            self._starts[listing_of(frame.f_code), frame.f_lineno][frame.f_lasti] += 1
            line = id(frame.f_code), id(frame.f_globals), frame.f_lineno
            if line not in self._lines_seen:
                self._lines_seen.add(line)
                self._on_line(frame)
        elif self.is_on and event == "exception" and not self._caught:
            errors = (argument[1], getattr(argument[1], "__context__", None))
            self._caught = next((x for x in errors if isinstance(x, TraceError)), None)
        return self._on_event

    def _on_line(self, frame: FrameType) -> None:
        listing, is_library = listing_of(frame.f_code), is_standard(_package(frame))
        try:
            for mention in listing.lines.get(frame.f_lineno, ()):
                if not (is_library and _BOOKKEEPING.intersection(mention.path[-1:])):
                    self._environment.mention(mention, listing, frame)
        except Untraceable as obstacle:
            self._object(obstacle, frame)

    def _object(self, obstacle: Untraceable, frame: FrameType) -> None:
        library = None
        while frame.f_back and is_standard(_package(frame)):
            library, frame = _package(frame), frame.f_back
        if library:  # such as `logging`, which takes a lock until it knows that it is switched off
            obstacle.cause, obstacle.may_pass = f"{obstacle.cause}, inside {library}", True
        obstacle.cause += f" ({frame.f_code.co_filename}:{frame.f_lineno})"
        self._give_up(obstacle)

    def _on_muted_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return":
            self._muted_by = None
        return self._on_muted_event

    def _on_collection(self, awaited: str, phase: str, details: dict[str, int]) -> None:
        """Pass over the finalisers of whatever the collector happens to free."""
        is_ours = phase == awaited and threading.get_ident() == self._thread
        if is_ours and self._muted_by in (None, gc):
            self._muted_by = gc if phase == "start" else None


def _package(frame: FrameType) -> str:
    return package_of(frame.f_globals.get("__name__"))


def _prints(frame: FrameType) -> bool:
    """Whether a frame is a method of a standard stream, as a notebook writes them in Python."""
    code = frame.f_code
    if code.co_name not in ("write", "flush") or not code.co_argcount:
        return False
    stream = frame.f_locals.get(code.co_varnames[0])
    return stream is sys.stdout or stream is sys.stderr
