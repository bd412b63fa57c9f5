"""Clients that take our memory, through NumPy or DLPack. Addresses show that nothing is copied."""

from importlib.util import find_spec

import cv2
import numpy as np
import onnxruntime
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from onnx import parser

import stridewise as sw
from tests.devices.conftest import missing
from tests.runtime.children import run_child
from tests.tensors.support import assert_same, counting, stored

DRAWINGS = {
    "image": lambda axes, x: axes.imshow(x.transpose(1, 2, 0)),
    "map": lambda axes, x: axes.pcolormesh(x[0]),
    "contours": lambda axes, x: axes.contour(x[0]),
    "lines": lambda axes, x: axes.plot(x[0, :, 0], x[1]),
    "points": lambda axes, x: axes.scatter(x[0, 0], x[1, 0], c=x[2, 0]),
    "bars": lambda axes, x: axes.bar(x[0, 0], x[1, 0], yerr=x[2, 0]),
    "histogram": lambda axes, x: axes.hist(x.reshape(-1)),
}


def address(x):
    return np.asarray(x).ctypes.data


@pytest.mark.parametrize("name", DRAWINGS)
def test_matplotlib_draws_the_same_pixels(name, rng):
    def pixels(x):
        canvas = FigureCanvasAgg(Figure((1, 1)))
        DRAWINGS[name](canvas.figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[]), x)
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())

    array = rng.random((3, 5, 6), np.float32)
    np.testing.assert_array_equal(pixels(stored(array, "HWC")), pixels(array))


def test_opencv_reads_and_writes_channels_last_memory(rng):
    frame = rng.integers(256, size=(20, 30, 3), dtype=np.uint8)
    x = sw.from_physical(frame, "HWC")
    blurred = sw.empty_like(x)
    source, target = x.physical().numpy(), blurred.physical().numpy()
    result = cv2.GaussianBlur(source, (5, 5), 0, dst=target)
    assert (address(source), address(result)) == (address(frame), address(blurred))
    assert_same(blurred, cv2.GaussianBlur(frame, (5, 5), 0).transpose(2, 0, 1))


def test_onnx_runtime_reads_and_writes_our_memory():
    model = parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        squares (float[2, 4, 5, 3] x) => (float[2, 4, 5, 3] y) { y = Mul(x, x) }
    """)
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    array = counting(2, 3, 4, 5)
    x = stored(array, "NHWC")
    y = sw.zeros_like(x)
    given, taken = (onnxruntime.OrtValue.ortvalue_from_numpy(t.physical().numpy()) for t in (x, y))
    assert (given.data_ptr(), taken.data_ptr()) == (address(x), address(y))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", given)
    binding.bind_ortvalue_output("y", taken)
    session.run_with_iobinding(binding)
    assert_same(y, array * array)


def test_torch_shares_memory_and_layout_in_both_directions(torch):
    array = counting(2, 3, 4, 5)
    x = stored(array, "NHWC")
    theirs = torch.from_dlpack(x)
    assert theirs.data_ptr() == address(x)
    assert theirs.is_contiguous(memory_format=torch.channels_last)
    doubled = theirs * 2
    back = sw.from_dlpack(doubled)
    assert (address(back), back.layout) == (doubled.data_ptr(), "NHWC")
    assert_same(back, 2 * array)


def test_jax_shares_memory_in_both_directions():
    if not find_spec("jax"):
        missing("JAX is not installed")
    # In a child, since once JAX is loaded, every fork in the process warns.
    code = """
        import jax.numpy as jnp

        array = np.arange(2 * 3 * 64 * 64).reshape(2, 3, 64, 64) % 100
        for dtype in (sw.float32, sw.bfloat16, sw.int32):
            for layout in ("NCHW", "NHWC"):
                x = sw.asarray(array, dtype, layout=layout)
                theirs = jnp.from_dlpack(x)
                assert theirs.unsafe_buffer_pointer() == x.numpy().ctypes.data
                doubled = theirs * 2
                back = sw.from_dlpack(doubled)
                assert back.numpy().ctypes.data == doubled.unsafe_buffer_pointer()
                assert back.dtype == dtype and not back.writable
                np.testing.assert_array_equal(back.numpy(), 2 * array)
    """
    run_child(code, JAX_PLATFORMS="cpu")
