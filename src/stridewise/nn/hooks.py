"""Functions that a module calls before and after its `forward`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from stridewise.core.errors import DTypeError

if TYPE_CHECKING:
    from stridewise.nn.module import Module


@dataclass(eq=False)
class Hook:
    """One registration. A module keeps these in a tuple, which `compile` guards like any state."""

    function: Callable[..., Any]
    runs_before: bool
    with_kwargs: bool


class HookHandle:
    """What registering a hook returns. As a context manager, it removes the hook at the end."""

    def __init__(self, module: Module, hook: Hook) -> None:
        self._module, self._hook = module, hook

    def remove(self) -> None:
        """Stop calling the hook. Doing so again is harmless."""
        self._module._hooks = tuple(x for x in self._module._hooks if x is not self._hook)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def register(module: Module, hook: Hook, prepend: bool) -> HookHandle:
    """Add a hook to a module's, first or last."""
    if not callable(hook.function):
        raise DTypeError(f"a hook must be a function, not {hook.function!r}.")
    module._hooks = (hook, *module._hooks) if prepend else (*module._hooks, hook)
    return HookHandle(module, hook)


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call `forward`. What a hook returns, unless None, replaces the arguments or the result."""
    for hook in module._hooks:
        if hook.runs_before:
            args, kwargs = _prepared(hook, module, args, kwargs)
    result = module.forward(*args, **kwargs)
    for hook in module._hooks:
        if not hook.runs_before:
            arguments = (args, kwargs) if hook.with_kwargs else (args,)
            changed = hook.function(module, *arguments, result)
            result = result if changed is None else changed
    return result


def _prepared(
    hook: Hook, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    changed = hook.function(module, *((args, kwargs) if hook.with_kwargs else (args,)))
    if changed is None:
        return args, kwargs
    if not hook.with_kwargs:
        return changed if isinstance(changed, tuple) else (changed,), kwargs
    match changed:
        case (tuple() | list() as positional, dict() as named):
            return tuple(positional), named
    raise DTypeError(f"a pre-hook with_kwargs must return None or (args, kwargs), not {changed!r}.")
