"""Our notation for a `Spec`: "1x224x224x3 NHWC uint8 scale=0.5", sizes in the layout's order."""

import re
from collections.abc import Callable
from typing import Any

from stridewise.core.blocked import parse_blocked
from stridewise.core.dtypes import DType
from stridewise.core.errors import ArgumentError, DTypeError, LayoutError, ShapeError
from stridewise.core.layout import Layout, inverse, row_major
from stridewise.core.shapes import Shape

_NO_AXES = "scalar"
_EXAMPLE = '"1x224x224x3 NHWC float16"'
_SHORT_DTYPES = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "bf16": "bfloat16"}


def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(","))) if text else ()


def _byte_count(text: str) -> int:
    return int(text, 16 if text.lower().startswith("0x") else 10)


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


_OPTIONS: dict[str, Callable[[str], object]] = {
    "layout": _integers,  # for one that has no letters
    "effective": _integers,
    "dynamic": _integers,
    "byte_order": str,
    "offset": _byte_count,
    "row_pitch": _byte_count,
    "channel_pitch": _byte_count,
    "scale": _numbers,
    "zero_point": _numbers,
    "scale_axis": int,
}


def parse(text: str) -> dict[str, Any]:
    """Return the arguments of the `Spec` that `text` spells."""
    if not isinstance(text, str):
        raise DTypeError(f"expected text such as {_EXAMPLE}, not {text!r}.")
    first, *words = text.split() or [""]
    sizes, found = _parse_sizes(first), {}
    for word in words:
        key, value = _parse_word(word)
        if key in found:
            raise ArgumentError(f"{text!r} gives the {key} twice.")
        found[key] = value
    order = _written_order(found["layout"]) if "layout" in found else range(len(sizes))
    if len(order) != len(sizes):
        raise LayoutError(
            f"{text!r} has {len(sizes)} sizes, but its layout needs one for each of "
            f"{len(order)} axes."
        )
    return {"shape": [sizes[place] for place in inverse(order)], **found}


def describe(shape: Shape, dtype: DType, layout: Layout | str, options: dict[str, Any]) -> str:
    """Return the text that `parse` reads."""
    sizes = ("?" if shape[axis] < 0 else str(shape[axis]) for axis in _written_order(layout))
    words = ["x".join(sizes) or _NO_AXES]
    usual = str(layout) == str(row_major(len(shape)))
    if isinstance(layout, Layout) and not layout.axes:
        options = options if usual else {"layout": layout.order, **options}
    elif len(shape) == 4 or not usual:  # images always say which they are
        words.append(str(layout))
    words.append(dtype.name)
    for key, value in options.items():
        words.append(f"{key}={','.join(map(str, value)) if isinstance(value, tuple) else value}")
    return " ".join(words)


def _parse_sizes(word: str) -> Shape:
    if word == _NO_AXES:
        return ()
    parts = re.split("[xX,\N{MULTIPLICATION SIGN}]", word)
    if not all(re.fullmatch(r"[0-9]{1,30}|\?|-1", part) for part in parts):
        advice = " For NNTrainer's notation, use Spec.from_nntrainer." if ":" in word else ""
        raise ShapeError(f"a spec starts with sizes, as in {_EXAMPLE}, not with {word!r}.{advice}")
    return tuple(-1 if part == "?" else int(part) for part in parts)


def _parse_word(word: str) -> tuple[str, Any]:
    key, equals, value = word.partition("=")
    if not equals:
        name = _SHORT_DTYPES.get(word.lower(), word.lower())
        # Not all of NumPy's names: to those who write raw files, "float" and "i8" mean others.
        if re.fullmatch(r"bool|(u?int|b?float|complex)[0-9]\w*", name):
            return "dtype", name
        if re.fullmatch(r"[ncdhwlgoi]+|[nchwd]{4,5}[0-9]+c?", name):
            return "layout", word
        raise ArgumentError(
            f"{word!r} is neither a layout, such as NHWC or NCHW8c, nor a dtype, such as float16."
        )
    if key not in _OPTIONS:
        raise ArgumentError(f"a spec has no option {key!r}. It has {', '.join(_OPTIONS)}.")
    try:
        return key, _OPTIONS[key](value)
    except ValueError:
        raise ArgumentError(f"{value!r} is not a value for {key}.") from None


def _written_order(layout: Any) -> tuple[int, ...]:
    """Return the logical axes in the order of the layout's letters, blocks aside."""
    return Layout(layout[:4] if parse_blocked(layout) else layout).order
