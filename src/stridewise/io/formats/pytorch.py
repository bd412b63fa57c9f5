"""PyTorch's `.pt` files, read by torch with `weights_only`, which builds nothing but plain data."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pickle import UnpicklingError
from typing import Any, Self, TypeAlias

from stridewise.core.errors import FormatError
from stridewise.core.layout import infer_layout, row_major
from stridewise.io.formats import npz
from stridewise.io.input_file import InputFile, import_extra, library_errors, quote, stem
from stridewise.io.records import Catalog, NotATensor, Record, Stored, checked_dtype
from stridewise.ops.importing import from_dlpack
from stridewise.sparse import coo

_ARCHIVE = re.compile(rb"PK\x03\x04.{26}[^/\0]*/data\.pkl", re.DOTALL)
_LEGACY = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"  # its magic number, pickled
_MOST_ITEMS = 1_000_000  # a pickle can refer to one list many times over, or to itself
_MOST_LEVELS = 32
_MOST_STRANGERS = 200  # classes, each of which may cost another reading of the file
_MODULE_TABLES = ("_modules", "_parameters", "_buffers")  # which a state_dict's names leave out
_NUMPY_ARRAY = re.compile(r"numpy\..*\._reconstruct")

_Keys: TypeAlias = tuple[str, ...]


class _StandIn:
    """Takes the place of a class or a function that a pickle names. It only keeps what it gets."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        stand_in = super().__new__(cls)
        stand_in.arguments = arguments
        return stand_in

    def __setstate__(self, state: Any) -> None:
        self.state = state


def recognises(head: bytes) -> bool:
    """Whether a file that starts so is PyTorch's."""
    return head.startswith(_LEGACY) or _ARCHIVE.match(head) is not None


def scan(source: InputFile) -> Catalog:
    """Return the tensors, named by their keys and indices with dots between. The rest is left."""
    torch = import_extra("torch", "torch")
    if npz.recognises(source.at(0).read(4)):
        archive = npz.checked_archive(source)
        for member in archive.infolist():
            if member.CRC:  # torch checks none, and can be told to write none
                npz.verify(archive, member)
    with library_errors("torch cannot read it"), warnings.catch_warnings(action="ignore"):
        loaded = _load(torch, source)
    catalog: Catalog = {}
    for count, (keys, item) in enumerate(_items(loaded, (), set())):
        if count > _MOST_ITEMS:
            raise FormatError(f"it holds over {_MOST_ITEMS} items.")
        name = ".".join(keys) if keys else stem(source.path)
        if isinstance(item, torch.Tensor):
            if name in catalog:
                raise FormatError(f"it has two tensors named {quote(name)}.")
            catalog[name] = partial(_describe, torch, item.detach())
        elif isinstance(item, _StandIn) and _NUMPY_ARRAY.fullmatch(type(item).__name__):
            catalog.setdefault(name, _refuse_array)
    return catalog


def _load(torch: Any, source: InputFile) -> Any:
    """Unpickle with a stand-in for each class and function that torch would refuse."""
    strangers: set[str] = set()
    if npz.recognises(source.head()):  # an older file tells them only one at a time, by failing
        with suppress(UnpicklingError):
            strangers.update(torch.serialization.get_unsafe_globals_in_checkpoint(source.at(0)))
    while True:
        stand_ins = [(type(name, (_StandIn,), {}), name) for name in strangers]
        try:
            with (
                torch.serialization.safe_globals(stand_ins),
                torch.sparse.check_sparse_tensor_invariants(),
            ):
                return torch.load(source.at(0), map_location="cpu", weights_only=True)
        except UnpicklingError as error:
            needed = re.search(r"GLOBAL (\S+)", str(error))
            if needed is None or needed[1] in strangers or len(strangers) > _MOST_STRANGERS:
                what = quote(needed[1]) if needed else "something"
                raise FormatError(
                    f"it is damaged, or holds {what} besides weights, and loading that could run "
                    "code. Save a state_dict."
                ) from None
            strangers |= {needed[1], f"builtins.{needed[1]}"}  # its message leaves that module out


def _items(tree: Any, keys: _Keys, met: set[int]) -> Iterator[tuple[_Keys, Any]]:
    if len(keys) > _MOST_LEVELS:
        raise FormatError(f"its containers are nested over {_MOST_LEVELS} deep.")
    yield keys, tree
    for key, item in _members(tree, met):
        yield from _items(item, (*keys, str(key)), met)


def _members(tree: Any, met: set[int]) -> Iterator[tuple[object, Any]]:
    if isinstance(tree, Mapping):
        yield from tree.items()
    elif isinstance(tree, (list, tuple)):
        yield from enumerate(tree)
    elif isinstance(tree, _StandIn) and id(tree) not in met:  # objects often refer to their owners
        met.add(id(tree))
        yield from enumerate(tree.arguments)
        state = tree.state if isinstance(tree.state, Mapping) else {"state": tree.state}
        for key, item in state.items():
            is_table = key in _MODULE_TABLES and isinstance(item, Mapping)
            yield from item.items() if is_table else [(key, item)]


def _refuse_array() -> Record:
    raise NotATensor("it is a pickled NumPy array, which we do not build.")


def _describe(torch: Any, theirs: Any) -> Record:
    with library_errors("torch cannot give its values"):
        theirs = theirs.dequantize() if theirs.is_quantized else theirs
        dtype, shape = checked_dtype(str(theirs.dtype).removeprefix("torch.")), tuple(theirs.shape)
        if theirs.layout != torch.strided:
            entries = theirs.to_sparse_coo().coalesce()
            return Record(dtype, shape, partial(_sparse, entries), nnz=len(entries.values()))
        layout = infer_layout(theirs.stride())
        declared = None if theirs.is_contiguous() or layout == row_major(len(shape)) else layout
        return Record(dtype, shape, partial(_dense, theirs), declared)


def _dense(theirs: Any, mmap: bool) -> Stored:
    with library_errors("torch cannot give its values"):
        view = from_dlpack(theirs.resolve_conj().resolve_neg())
    if view.size > view.span.size:  # an expanded view stays one: a copy could have any size
        return view
    return view.to(layout=row_major(view.ndim) if theirs.is_contiguous() else None, copy=True)


def _sparse(entries: Any, mmap: bool) -> Stored:
    if entries.dense_dim():
        raise FormatError("it is sparse along some axes and dense along others.")
    return coo(entries.indices(), entries.values(), tuple(entries.shape))
