"""The variables that each line of a function names, read from its bytecode."""

from __future__ import annotations

import dis
import re
from collections import defaultdict
from enum import Enum, auto
from itertools import islice, takewhile
from types import CodeType
from typing import NamedTuple
from weakref import finalize

_ON_GLOBALS = {
    "LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS",
}  # fmt: skip
_LOADS_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD"}
# Those on closures are found by name, since `dis.hasfree` lacks `LOAD_DEREF` from Python 3.14 on.
_NAMING = {*dis.hasname, *(code for name, code in dis.opmap.items() if name.endswith("DEREF"))}
_FILLERS = {"EXTENDED_ARG", "NOP", "PUSH_NULL"}
_TAKE_A_NAME = {
    "getattr", "setattr", "hasattr", "delattr", "__getattribute__", "__setattr__", "__delattr__",
}  # fmt: skip


class Scope(Enum):
    """Where a name is looked up."""

    GLOBAL = auto()
    IMPORT = auto()
    MEMBER = auto()  # of some object or closure: which one, bytecode does not say
    ANY_MEMBER = auto()  # as in a `match` on a class


class Mention(NamedTuple):
    """A name, with the attributes that are taken from it at once, as in `np.random.rand`."""

    scope: Scope
    path: tuple[str, ...]
    position: int  # of its first instruction; each attribute has the next


class Use(NamedTuple):
    """One instruction that names a variable."""

    listing: Listing
    position: int


class Listing:
    """A code object's instructions, and the mentions on each of its lines."""

    def __init__(self, code: CodeType) -> None:
        self._spans = list(code.co_positions())
        self._instructions = [x for x in dis.get_instructions(code) if x.opname not in _FILLERS]
        self.lines: defaultdict[int | None, list[Mention]] = defaultdict(list)
        self._handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        for position, x in enumerate(self._instructions):
            if x.opname == "LOAD_CONST" and isinstance(x.argval, str):
                fields = (Mention(Scope.MEMBER, (n,), position) for n in _fields_of(x.argval))
                self.lines[self.span(position).lineno] += fields
        position = 0
        while position < len(self._instructions):
            if mention := self._mention_at(position):
                self.lines[self.span(position).lineno].append(mention)
            position += len(mention.path) if mention and mention.scope is Scope.GLOBAL else 1

    def span(self, position: int) -> dis.Positions:
        """Return the stretch of source that an instruction came from."""
        return self.span_at(self._instructions[position].offset)

    def offset(self, position: int) -> int:
        """Return the `f_lasti` of a frame that is at an instruction."""
        return self._instructions[position].offset

    def span_at(self, offset: int) -> dis.Positions:
        """Return the same for a frame's `f_lasti`."""
        return dis.Positions(*self._spans[offset // 2])

    def consumer(self, position: int) -> dis.Positions | None:
        """Return the span of the expression that takes an instruction's result, if one does."""
        inner = self.span(position)
        later = map(self.span, range(position + 1, len(self._instructions)))
        return next((span for span in later if span != inner and encloses(span, inner)), None)

    def attributes_after(self, position: int) -> tuple[str, ...]:
        """Return the attributes that are taken in a row from an instruction's result."""
        chain = takewhile(
            lambda x: x.opname in _LOADS_ATTRIBUTE and not x.is_jump_target,
            islice(self._instructions, position + 1, None),
        )
        return tuple(x.argval for x in chain)

    def is_caught(self, offset: int) -> bool:
        """Whether an exception at some `f_lasti` would come to an `except` of this code."""
        while entry := next((x for x in self._handlers if x.start <= offset < x.end), None):
            offset = entry.target
            steps = [x.opname for x in self._instructions if x.offset >= offset]
            handler = list(takewhile(lambda name: name != "RERAISE", steps))
            is_bare = handler[:2] == ["PUSH_EXC_INFO", "POP_TOP"]
            if is_bare or "CHECK_EXC_MATCH" in handler:
                return True
        return False

    def is_printed(self, span: dis.Positions) -> bool:
        """Whether a span lies within a call of `print`."""
        mentions = (x for line in self.lines.values() for x in line if x.path == ("print",))
        calls = (self.consumer(mention.position) for mention in mentions)
        return any(call and encloses(call, span) for call in calls)

    def _mention_at(self, position: int) -> Mention | None:
        instruction = self._instructions[position]
        name = instruction.argval
        if instruction.opname == "MATCH_CLASS":
            return Mention(Scope.ANY_MEMBER, (), position)
        if instruction.opcode not in _NAMING:
            return None
        if instruction.opname == "IMPORT_NAME":
            dots = "." * self._instructions[position - 2].argval
            return Mention(Scope.IMPORT, (dots + name,), position)
        if name in _TAKE_A_NAME and (literal := self._literal_name(position)):
            return Mention(Scope.MEMBER, (literal,), position)
        if instruction.opname in _ON_GLOBALS:
            return Mention(Scope.GLOBAL, (name, *self.attributes_after(position)), position)
        return Mention(Scope.MEMBER, (name,), position)

    def _literal_name(self, position: int) -> str | None:
        """Return the "k" of `getattr(owner.part, "k")`, given the position of `getattr`."""
        second = position + 2 + len(self.attributes_after(position + 1))
        if second + 1 >= len(self._instructions):
            return None
        if isinstance(self._instructions[position + 1].argval, tuple):
            return None  # two arguments, which Python 3.13 loads at once
        given = self._instructions[second]
        is_text = given.opname == "LOAD_CONST" and isinstance(given.argval, str)
        call, text = self.consumer(position), self.span(second)
        is_call = call is not None and call.col_offset == self.span(position).col_offset
        # The first part of an f-string may have the span of the whole.
        is_whole = is_text and not encloses(text, self.span(second + 1))
        return given.argval if is_call and is_whole and self.consumer(second) == call else None


def _fields_of(template: str) -> list[str]:
    """Return the attributes that `str.format` would take, as the `k` of "{0.k}"."""
    fields = re.findall(r"\{([^{}:!]*)", template)
    return [name for field in fields for name in re.findall(r"\.(\w+)", field)]


def encloses(outer: dis.Positions, inner: dis.Positions) -> bool:
    """Whether one span lies within another. Without columns, as under `-X no_debug_ranges`, no."""
    if None in (*outer, *inner):
        return False
    starts = [(span.lineno, span.col_offset) for span in (outer, inner)]
    ends = [(span.end_lineno, span.end_col_offset) for span in (outer, inner)]
    return starts[0] <= starts[1] and ends[1] <= ends[0]


_listings: dict[int, Listing] = {}  # by id, since hashing a code object reads all of it


def listing_of(code: CodeType) -> Listing:
    """Return the listing, which is kept as long as the code."""
    if id(code) not in _listings:
        _listings[id(code)] = Listing(code)
        finalize(code, _listings.pop, id(code), None)
    return _listings[id(code)]
