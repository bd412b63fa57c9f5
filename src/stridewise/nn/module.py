"""`Module`: a tree of layers and their tensors, all held as ordinary attributes."""

import inspect
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, ClassVar, ParamSpec, Protocol, Self, TypeVar, cast

import numpy as np

from stridewise.backends.registry import DeviceLike, as_device
from stridewise.core import habits
from stridewise.core.dtypes import DType, DTypeLike, as_dtype, is_float8, kind
from stridewise.core.errors import ArgumentError, DeviceError, DTypeError
from stridewise.core.layout import Layout, LayoutLike
from stridewise.nn.hooks import Hook, HookHandle, call_with_hooks, register
from stridewise.nn.parameter import Parameter, clear_gradients
from stridewise.nn.state import IncompatibleKeys, copy_state, match_state
from stridewise.nn.strays import CONTAINERS, advice, held_in
from stridewise.tensors.coercion import TensorLike, as_tensor
from stridewise.tensors.making import take_over
from stridewise.tensors.tensor import Tensor
from stridewise.transforms.compiler.compiled import uncompiled

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", covariant=True)
_Member = TypeVar("_Member")

_recurring = ContextVar("recurring", default=False)


class _HasForward(Protocol[_Arguments, _Result]):
    """Lets a type checker give a call the signature of the subclass's `forward`."""

    _hooks: tuple[Hook, ...]

    def forward(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result: ...


class Module:
    """The base of layers and networks. Subclasses set attributes and define `forward`.

    An attribute that is a `Parameter` or a `Module` belongs to it, as does one made by
    `register_buffer`. Hold several in a `ModuleList`, `ModuleDict`, `ParameterList` or
    `ParameterDict`: one that only a plain container holds is an error.

    Example:
        >>> class Residual(sw.nn.Module):
        ...     def __init__(self, width):
        ...         super().__init__()
        ...         self.dense = sw.nn.Linear(width, width)
        ...
        ...     def forward(self, x):
        ...         return x + F.relu(self.dense(x))
        >>> net = Residual(4)
        >>> net(sw.ones((2, 4))).shape, list(net.state_dict())
        ((2, 4), ['dense.weight', 'dense.bias'])
    """

    # Defaults for a subclass that does not call `__init__`. None is changed in place.
    training: bool = True
    _buffer_is_saved: Mapping[str, bool] = {}
    _hooks: tuple[Hook, ...] = ()

    _optional_state: ClassVar[tuple[str, ...]] = ()  # what a loaded state may leave out

    def __init__(self) -> None:
        self.training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the module's result. Calling the module calls this."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward.")

    def __call__(
        self: _HasForward[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        """Return the result of `forward`, with any hooks called around it."""
        if self._hooks:
            return cast("_Result", call_with_hooks(cast(Module, self), args, kwargs))
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
            raise DTypeError(
                f"{type(self).__name__}.{name} is a Parameter, and a {type(value).__name__} in its "
                "place would not be trained.\nAssign a Parameter, or use copy_from under no_grad."
            )
        super().__setattr__(name, value)

    def register_buffer(
        self, name: str, tensor: TensorLike | None, persistent: bool = True
    ) -> None:
        """Add a tensor that is not trained. If `persistent`, it is part of `state_dict`."""
        if not isinstance(name, str) or not name or "." in name:
            raise ArgumentError(f"a buffer's name must be text without dots, not {name!r}.")
        if hasattr(self, name) and name not in self._buffer_is_saved:
            raise ArgumentError(f"{type(self).__name__} already has an attribute {name!r}.")
        setattr(self, name, None if tensor is None else as_tensor(tensor))
        self._buffer_is_saved = {**self._buffer_is_saved, name: persistent}

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook(module, args, result)` after each `forward`, until the handle's `remove`.

        Args:
            hook: What it returns, unless None, replaces the result.
            prepend: Whether it runs before the hooks that are already there.
            with_kwargs: Whether to call `hook(module, args, kwargs, result)`.

        Example:
            >>> dense, seen = sw.nn.Linear(4, 2), []
            >>> with dense.register_forward_hook(lambda module, args, y: seen.append(y.shape)):
            ...     _ = dense(sw.ones(4))
            >>> seen
            [(2,)]
        """
        return register(self, Hook(hook, runs_before=False, with_kwargs=with_kwargs), prepend)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook(module, args)` before each `forward`, until the handle's `remove`.

        Args:
            hook: What it returns, unless None, replaces the arguments.
            prepend: Whether it runs before the hooks that are already there.
            with_kwargs: Whether to call `hook(module, args, kwargs)`, which may return both.

        Example:
            >>> relu = sw.nn.ReLU()
            >>> handle = relu.register_forward_pre_hook(lambda module, args: -args[0])
            >>> relu(sw.asarray([-1.0, 2.0])).tolist()
            [1.0, 0.0]
        """
        return register(self, Hook(hook, runs_before=True, with_kwargs=with_kwargs), prepend)

    # What it holds. Whatever is held in several places is given once, by its first name.

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """Yield the modules that are attributes of this one, with their names."""
        return _distinct(self._own(Module))

    def children(self) -> Iterator["Module"]:
        """Yield the modules that are attributes of this one."""
        return (child for _, child in self.named_children())

    def named_modules(self) -> Iterator[tuple[str, "Module"]]:
        """Yield this module, named "", and all below it, with dotted names."""
        return _distinct((prefix[:-1], module) for prefix, module in self._walk())

    def modules(self) -> Iterator["Module"]:
        """Yield this module and all below it."""
        return (module for _, module in self.named_modules())

    def named_parameters(self, *, recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Yield the parameters, with dotted names."""
        return self._gather(lambda module: module._own(Parameter), recurse)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield the parameters."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(self, *, recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Yield the buffers, with dotted names."""
        return self._gather(lambda module: module._own_buffers(), recurse)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield the buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _own(self, wanted: type[_Member]) -> list[tuple[str, _Member]]:
        named = ((name, self._uncompiled(value)) for name, value in vars(self).items())
        return [(name, value) for name, value in named if isinstance(value, wanted)]

    def _uncompiled(self, value: Any) -> Any:
        """A compiled module is a child, unless it is only a faster way to call one that is here."""
        inner = uncompiled(value)
        is_here = inner is not value and any(inner is x for x in (self, *vars(self).values()))
        return value if is_here else inner

    def _own_buffers(self) -> list[tuple[str, Tensor]]:
        return [(name, x) for name, x in self._own(Tensor) if name in self._buffer_is_saved]

    def _walk(self) -> list[tuple[str, "Module"]]:
        """Return this module and all below it, by prefix, unless that would leave some out."""
        modules = list(self._descend(""))
        if not _recurring.get():
            _refuse_strays(modules)
        return modules

    def _descend(self, prefix: str) -> Iterator[tuple[str, "Module"]]:
        yield prefix, self
        for name, child in self._own(Module):
            yield from child._descend(f"{prefix}{name}.")

    def _recur(self, visit: Callable[["Module"], object]) -> None:
        """Visit each child. The tree is checked only at its top: a child may list its siblings."""
        if not _recurring.get():
            self._walk()
        token = _recurring.set(True)
        try:
            for child in self.children():
                visit(child)
        finally:
            _recurring.reset(token)

    def _gather(
        self, members: Callable[["Module"], list[tuple[str, _Member]]], recurse: bool
    ) -> Iterator[tuple[str, _Member]]:
        modules = self._walk() if recurse else [("", self)]
        return _distinct(
            (prefix + name, member)
            for prefix, module in modules
            for name, member in members(module)
        )

    # Saving and loading

    def state_dict(self) -> dict[str, Tensor]:
        """Return the parameters and persistent buffers, detached but on the same memory."""
        return {name: x.detach() for name, x in self._state().items()}

    def load_state_dict(
        self, state_dict: Mapping[str, TensorLike], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy values into the tensors that exist; on any misfit, raise and change nothing.

        Args:
            state_dict: Tensors or arrays by dotted name, as `state_dict` and `sw.load_all` give
                them.
            strict: If False, missing and unexpected names are allowed, and are returned.

        Example:
            >>> sw.save("dense.safetensors", sw.nn.Linear(4, 2).state_dict())
            >>> sw.nn.Linear(4, 2).load_state_dict(sw.load_all("dense.safetensors")).missing_keys
            []
        """
        targets = self._state()
        optional = {prefix + name for prefix, m in self._walk() for name in m._optional_state}
        sources, keys = match_state(targets, state_dict, strict=strict, optional=optional)
        copy_state(targets, sources)
        return keys

    def _state(self) -> dict[str, Tensor]:
        return {
            prefix + name: x
            for prefix, module in self._walk()
            for name, x in (*module._own(Parameter), *module._own_buffers())
            if module._buffer_is_saved.get(name, True)
        }

    # Changing it

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and below, which dropout and batch norm obey."""
        self._recur(lambda child: child.train(mode))
        self.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Do `train(False)`. Gradients are still recorded, unless under `no_grad`."""
        return self.train(False)

    @habits.explaining
    def to(
        self,
        device: DeviceLike | None = None,
        *,
        dtype: DTypeLike | None = None,
        layout: LayoutLike | None = None,
    ) -> Self:
        """Convert parameters, their gradients and buffers, each of which stays the same object.

        Args:
            device: Where to move them, such as "cuda:0".
            dtype: The type for those that hold floats.
            layout: The layout for those of its rank.

        Example:
            >>> sw.nn.Linear(4, 2).to(dtype=sw.float64).weight.dtype
            dtype('float64')
        """
        if isinstance(device, np.dtype | type):
            raise DeviceError(f"{device!r} is not a device.{habits.advice('model.to')}")
        device = None if device is None else as_device(device)
        dtype = None if dtype is None else as_dtype(dtype)
        order = None if layout is None else Layout(layout)
        if dtype is not None and (kind(dtype) != "f" or is_float8(dtype)):
            raise DTypeError(f"a module's dtype must be a float of 16 bits or more, not {dtype}.")
        wider: dict[int, DType] = {}
        if dtype is not None:
            for module in self.modules():
                wider |= module._wider_than(dtype)
        for x in (*self.parameters(), *self.buffers()):
            values, grad, trained = x.detach(), x.grad, x.requires_grad
            converted = values.to(
                device,
                dtype=wider.get(id(x), dtype) if kind(x.dtype) == "f" else None,
                layout=order if order is not None and order.ndim == x.ndim else None,
            )
            if converted is not values:
                take_over(x, converted)
                x.requires_grad, x.grad = trained, grad
        return self

    def _wider_than(self, dtype: DType) -> dict[int, DType]:
        """Return, by their ids, the dtypes of its own tensors that `to` must not round so far."""
        return {}

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or else fill them with zeros."""
        clear_gradients(self.parameters(), set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Thaw or freeze all parameters."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Call `fn` on each module below this one, children first, and then on this one."""
        self._recur(lambda child: child.apply(fn))
        fn(self)
        return self

    # Showing it

    def extra_repr(self) -> str:
        """Return what `repr` shows: the constructor's arguments that are kept, unless default."""
        shown = []
        for name, argument in inspect.signature(type(self).__init__).parameters.items():
            value, default = vars(self).get(name, ...), argument.default
            if isinstance(default, bool) and isinstance(value, Parameter | None):
                value = value is not None  # as for `bias`
            if isinstance(value, int | float | str | tuple | None):
                parts = value if isinstance(value, tuple) else (value,)
                if any(repr(part) != repr(default) for part in parts):
                    shown.append(f"{name}={value!r}")
        return ", ".join(shown)

    __dir__ = habits.present_names

    def __repr__(self) -> str:
        options, children = self.extra_repr(), self._own(Module)
        if not children:
            return f"{type(self).__name__}({options})"
        lines = filter(None, [options, *(f"({name}): {child!r}" for name, child in children)])
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


habits.explain_absences(Module, "model")


def _refuse_strays(modules: list[tuple[str, Module]]) -> None:
    """Raise if a plain container holds a layer or a parameter that the tree does not."""
    listed = [
        (prefix + name, value, member)
        for prefix, module in modules
        for name, value in vars(module).items()
        if isinstance(value, CONTAINERS)
        for member in held_in(value, (Module, Parameter))
    ]
    if not listed:
        return
    known = {id(x) for _, module in modules for x in (module, *vars(module).values())}
    for name, container, member in listed:
        if id(member) not in known:
            family = "Module" if isinstance(member, Module) else "Parameter"
            raise DTypeError(
                f"{type(modules[0][1]).__name__}.{name} is a plain {type(container).__name__}, so "
                f"the {type(member).__name__} in it would not be trained, saved or moved.\n"
                f"{advice(container, family)} To keep it out on purpose, hold it in another "
                "object, such as a types.SimpleNamespace."
            )


def _distinct(named: Iterable[tuple[str, _Member]]) -> Iterator[tuple[str, _Member]]:
    seen = set()
    for name, member in named:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member
