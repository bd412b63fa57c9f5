"""PyTorch's `.pt` files, read by torch with `weights_only`, which builds nothing but plain data."""

import re
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pickle import UnpicklingError
from typing import Any

from stridewise.core.errors import FormatError
from stridewise.core.layout import infer_layout, row_major
from stridewise.io.formats import npz
from stridewise.io.input_file import InputFile, import_extra, library_errors, quote, stem
from stridewise.io.records import Catalog, Record, Stored, checked_dtype
from stridewise.ops.importing import from_dlpack
from stridewise.sparse import coo

_ARCHIVE = re.compile(rb"PK\x03\x04.{26}[^/\0]*/data\.pkl", re.DOTALL)
_LEGACY = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"  # its magic number, pickled
_MOST_ITEMS = 1_000_000  # a pickle can refer to one list many times over, or to itself
_MOST_LEVELS = 32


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
        try:
            with torch.sparse.check_sparse_tensor_invariants():
                loaded = torch.load(source.at(0), map_location="cpu", weights_only=True)
        except UnpicklingError as error:
            needed = re.search(r"GLOBAL (\S+)", str(error))
            what = quote(needed[1]) if needed else "something"
            raise FormatError(
                f"it is damaged, or holds {what} besides weights, and loading that could run "
                "code. Save a state_dict."
            ) from None
    catalog: Catalog = {}
    for count, (keys, item) in enumerate(_items(loaded, ())):
        if count > _MOST_ITEMS:
            raise FormatError(f"it holds over {_MOST_ITEMS} items.")
        if isinstance(item, torch.Tensor):
            name = ".".join(keys) if keys else stem(source.path)
            if name in catalog:
                raise FormatError(f"it has two tensors named {quote(name)}.")
            catalog[name] = partial(_describe, torch, item.detach())
    return catalog


def _items(tree: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if len(keys) > _MOST_LEVELS:
        raise FormatError(f"its containers are nested over {_MOST_LEVELS} deep.")
    yield keys, tree
    if isinstance(tree, (Mapping, list, tuple)):
        for key, item in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from _items(item, (*keys, str(key)))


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
