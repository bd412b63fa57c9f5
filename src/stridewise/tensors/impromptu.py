"""Plain arithmetic on a shape that has just appeared, as in a loop over ever shorter tensors.

A `Call` takes several times as long to work out as to run, and is wasted if the shape never comes
again. What is done here is only what that call would have left to NumPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stridewise.backends.choices import all_choices
from stridewise.core.casting import silence
from stridewise.tensors.calls import most_for_one_ufunc
from stridewise.tensors.making import allocate
from stridewise.tensors.modes import interceptors
from stridewise.tensors.primitive import Primitive

if TYPE_CHECKING:
    from stridewise.tensors.tensor import Tensor

_USES = 16  # after so many, a form is likely to stay


def try_at_once(primitive: Primitive, inputs: Sequence[Tensor]) -> Tensor | None:
    """Return the result, if it is one ufunc of a young form, and of its like or its last axes."""
    if not inputs or interceptors or all_choices:
        return None
    leader = inputs[0 if inputs[0]._form.ndim else -1]._form
    if leader.uses >= _USES:
        return None
    dtypes, arrays = [], []
    for x in inputs:
        form, buffer = x._form, x._buffer
        fits = not form.ndim or form.shape == leader.shape[-form.ndim :]
        if buffer.tracked or not buffer.on_host or not fits:
            return None
        dtypes.append(form.dtype)
        arrays.append(x._array)
    recipe = primitive.as_one_ufunc(*dtypes)
    if recipe is None or not 0 < leader.size < most_for_one_ufunc(recipe.is_exact):
        return None
    leader.uses += 1
    result = allocate(leader.fresh(dtype=recipe.dtype))
    silence.copy().run(recipe.ufunc, *arrays, out=result._array)
    return result
