"""Readers and writers that share no code with ours."""

import io
import json

import numpy as np
import safetensors.numpy

FORMATS = ["npy", "npz", "safetensors"]
ARCHIVES = ["npz", "safetensors"]


def read(path):
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    if path.suffix == ".npy":
        return {path.stem: np.load(path)}
    with np.load(path) as archive:
        return dict(archive)


def write(path, **arrays):
    if path.suffix == ".safetensors":
        # The library writes memory as it lies, whatever the strides.
        dense = {name: np.array(array, order="C") for name, array in arrays.items()}
        safetensors.numpy.save_file(dense, path)
    elif path.suffix == ".npy":
        np.save(path, *arrays.values())
    else:
        np.savez(path, **arrays)
    return path


def npy_bytes(shape, descr="<f4", data=b""):
    stream = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + data


def safetensors_bytes(header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(shape, begin, end, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def assert_same(tensor, array):
    np.testing.assert_array_equal(np.asarray(tensor), array, strict=True)
