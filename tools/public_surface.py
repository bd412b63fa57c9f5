"""The public names and their parameters, as lines of text, and the changes that break a caller."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import typer

import stridewise as sw
from stridewise import cli
from stridewise.backends.user_pool import PoolStats
from stridewise.core.habits import Absent
from stridewise.core.strides import Span
from stridewise.nn.hooks import HookHandle
from stridewise.transforms.compiler.compiled import Compiled
from stridewise.transforms.user_kernels.context import Context

SUBMODULES = (
    "nn", "nn.functional", "nn.init", "nn.utils", "optim", "optim.lr_scheduler", "random", "linalg",
    "fft", "sparse", "onnx", "testing",
)  # fmt: skip
MODULES = {"sw": sw} | {f"sw.{name}": import_module(f"stridewise.{name}") for name in SUBMODULES}

# Users never import these classes, but are handed their instances.
HANDED_OUT = {
    "compiled": Compiled,
    "handle": HookHandle,
    "k": Context,
    "span": Span,
    "stats": PoolStats,
}

# These lack an underscore only because other modules of ours use them.
INTERNAL = {
    sw.Device: {"allocate", "download", "load", "pool", "request_block", "target", "upload"},
    sw.Error: {"add_context"},
}
PLUMBING = {
    "__annotate__", "__annotate_func__", "__del__", "__dir__", "__get__", "__getstate__",
    "__init__", "__new__", "__reduce__", "__reduce_ex__", "__repr__", "__setattr__",
    "__setstate__", "__sizeof__",
}  # fmt: skip
NOT_CONSTRUCTED = {sw.Comparison, sw.Device, sw.Tensor, sw.onnx.Model, sw.sparse.SparseTensor}


def exports(module: Any) -> dict[str, Any]:
    """Return what a module exports, but for other modules, in alphabetical order."""
    found = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    return {name: value for name, value in found.items() if not inspect.ismodule(value)}


def public_name(cls: type) -> str | None:
    """Return the name by which users import a class, if they do."""
    for prefix, module in MODULES.items():
        if cls.__name__ in module.__all__ and getattr(module, cls.__name__) is cls:
            return f"{prefix}.{cls.__name__}"
    return None


def members(cls: type, *, inherited: bool = False) -> dict[str, Any]:
    """Return a class's public members. Those that a public base has count only if `inherited`."""
    found, elsewhere = {}, set()
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("stridewise"):
            found |= _declared(base)
            if base is not cls and not inherited and public_name(base):
                elsewhere = set(found)
    return {name: found[name] for name in sorted(found.keys() - elsewhere)}


@cache
def _assigned(function: Any) -> list[str]:
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    return [
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    ]


def _declared(cls: type) -> dict[str, Any]:
    """Return the methods and properties that a class itself declares, and None for attributes."""
    attributes, found = list(inspect.get_annotations(cls)), {}
    for name, value in vars(cls).items():
        value = getattr(value, "__func__", value)
        if isinstance(value, Absent):
            continue
        if isinstance(value, property):
            found[name] = value
        elif not inspect.isfunction(value):
            attributes.append(name)
        elif not _is_generated(value):
            found[name] = value
            attributes += _assigned(value) if name == "__init__" else []
    hidden = PLUMBING | INTERNAL.get(cls, set())
    return {name: None for name in attributes if name[0] != "_" and name not in hidden} | {
        name: value
        for name, value in found.items()
        if (name[0] != "_" or name.endswith("__")) and name not in hidden
    }


def _is_generated(function: Any) -> bool:
    # What `dataclass` and `NamedTuple` add differs between versions of Python.
    return not inspect.unwrap(function).__code__.co_filename.startswith(sw.__path__[0])


class _Spelled(str):
    __repr__ = str.__str__


def _spell(default: Any) -> Any:
    if isinstance(default, np.dtype):
        return _Spelled(default.name)
    return _Spelled("..." if default is ... else repr(default).replace("'", '"'))


def parameters(value: Any, *, method: bool = False) -> str:
    """Return the parameter list without annotations, or nothing for what users do not call."""
    if inspect.isclass(value) and (issubclass(value, Exception) or value in NOT_CONSTRUCTED):
        return ""
    if not callable(value):
        return ""
    plain = [
        p.replace(
            annotation=p.empty, default=p.empty if p.default is p.empty else _spell(p.default)
        )
        for p in inspect.signature(value).parameters.values()
    ]
    return str(inspect.Signature(plain[method:]))


def _named(*, inherited: bool = False) -> Iterator[tuple[str, Any, bool]]:
    """Yield every public name, its value, and whether it is a member of a class."""
    classes = dict(HANDED_OUT)
    for prefix, module in MODULES.items():
        for name, value in exports(module).items():
            yield f"{prefix}.{name}", value, False
            if inspect.isclass(value):
                classes[f"{prefix}.{name}"] = value
    for prefix, cls in classes.items():
        for name, value in members(cls, inherited=inherited).items():
            yield f"{prefix}.{name}", value, True


def documented() -> dict[str, Any]:
    """Return the public functions, classes, methods and properties that have a docstring."""
    named = {name: value for name, value, _ in _named()} | HANDED_OUT
    return {n: x for n, x in named.items() if (callable(x) or type(x) is property) and x.__doc__}


def surface(*, inherited: bool = False) -> dict[str, str]:
    """Return the parameter list of every public name, subcommand and flag."""
    found = {
        name: "" if is_member and _is_operator(name) else parameters(value, method=is_member)
        for name, value, is_member in _named(inherited=inherited)
    }
    return found | dict(_commands("stridewise", typer.main.get_command(cli.app)))


def _is_operator(path: str) -> bool:
    # Their parameters are the language's business, but for the protocols that take keywords.
    name = path.rpartition(".")[2]
    return name.startswith("__") and name not in ("__array__", "__array_namespace__", "__dlpack__")


def _commands(name: str, command: Any) -> Iterator[tuple[str, str]]:
    """Describe a command as a function of its arguments and required options, and so each flag."""
    positional, required = [], []
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            optional = "" if parameter.required else "=None"
            positional.append(parameter.name + ("=()" if parameter.nargs < 0 else optional))
            continue
        required += [parameter.name] * parameter.required
        for flag in (*parameter.opts, *parameter.secondary_opts):
            yield f"{name} {flag}", "()" if parameter.is_flag else "(value, /)"
    marked = [*positional, "/"] * bool(positional) + ["*", *required] * bool(required)
    yield name, f"({', '.join(marked)})"
    if hasattr(command, "list_commands"):
        for child in command.list_commands(None):
            yield from _commands(f"{name} {child}", command.get_command(None, child))


def to_record(found: dict[str, str]) -> str:
    """Return a surface as text, one name a line."""
    return "".join(f"{name}{found[name]}\n" for name in sorted(found))


def from_record(text: str) -> dict[str, str]:
    """Undo `to_record`."""
    return dict(re.findall(r"^([^(\n]+)(.*)$", text, re.MULTILINE))


class _Parameter(NamedTuple):
    kind: str
    position: int | None
    default: str | None


def _parse(text: str) -> dict[str, _Parameter]:
    """Return parameters by what callers know them by: a name, or else a position."""
    given = ast.parse(f"def f{text}: pass").body[0].args
    ordered = given.posonlyargs + given.args
    defaults = [None] * (len(ordered) - len(given.defaults)) + given.defaults
    found = {}
    for position, (argument, default) in enumerate(zip(ordered, defaults, strict=True)):
        named = argument in given.args
        found[argument.arg if named else f"argument {position + 1}"] = _Parameter(
            "positional or keyword" if named else "positional",
            position,
            default and ast.unparse(default),
        )
    for argument, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        found[argument.arg] = _Parameter("keyword", None, default and ast.unparse(default))
    if given.vararg:
        found["*args"] = _Parameter("variadic", len(ordered), "()")
    if given.kwarg:
        found["**kwargs"] = _Parameter("variadic", None, "{}")
    return found


def breaks(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """Return each change between two surfaces that could break a caller."""
    found = []
    for name, was in before.items():
        now = after.get(name)
        if now is None:
            found.append(f"{name} is gone")
        elif bool(was) != bool(now):
            found.append(f"{name}{was} became {name}{now}")
        elif was != now:
            found += [f"{name}: {fault}" for fault in _faults(_parse(was), _parse(now))]
    return found


def _faults(before: dict[str, _Parameter], after: dict[str, _Parameter]) -> Iterator[str]:
    for name, was in before.items():
        now = after.get(name)
        if now is None:
            yield f"{name} is gone, or is of another kind"
        elif now.kind != was.kind:
            yield f"{name} was {was.kind}, and is {now.kind}"
        elif now.position != was.position:
            yield f"{name} has moved"
        elif was.default is not None and now.default != was.default:
            yield f"{name} has lost its default of {was.default}"
    for name, now in after.items():
        if name not in before and now.default is None:
            yield f"{name} is new and required"
