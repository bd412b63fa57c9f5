"""Files that NiuTensor, MegEngine and NNTrainer wrote, against their true values."""

import io

import numpy as np
import pytest

import stridewise as sw
from tests.io.oracles import assert_same

LACKING = {
    "partial_beg9": slice(9, 12),
    "partial_n4_beg3": slice(3, 7),
    "partial_n5": slice(5),
    "partial_n9_beg10": slice(10, 12),
}
PARTIAL_SPARSE = {"sparse_beg2": [], "sparse_n1_beg1": [4]}


def truths(path):
    if path.with_suffix(".npy").exists():
        return [np.load(path.with_suffix(".npy"))]
    with np.load(path.with_suffix(".npz")) as archive:
        return list(archive.values())


def assert_digits(tensor, truth):
    """The dumps hold seven digits."""
    assert (tensor.shape, tensor.dtype) == (truth.shape, truth.dtype)
    if truth.dtype == np.float32:
        truth = np.array([f"{value:e}" for value in truth.flat], "f4").reshape(truth.shape)
    assert_same(tensor, truth)
    assert_same(np.signbit(tensor.numpy())[truth == 0], np.signbit(truth)[truth == 0])


def test_whole_niutensor_dumps(samples):
    paths = (samples / "niutensor").glob("*.txt")
    whole = [path for path in paths if path.stem not in {*LACKING, *PARTIAL_SPARSE, "uninit"}]
    assert len(whole) == 20
    for path in whole:
        for tensor, truth in zip(sw.load_all(path).values(), truths(path), strict=True):
            sparse = isinstance(tensor, sw.sparse.SparseTensor)
            assert sparse == path.stem.startswith("sparse")
            assert_digits(tensor.to_dense() if sparse else tensor, truth)
    model = samples / "niutensor/fnnlm_model.txt"
    with np.load(model.with_suffix(".npz")) as archive:
        assert list(sw.load_all(model)) == list(archive)


def test_niutensor_dumps_that_lack_something_say_so(samples):
    folder = samples / "niutensor"
    for name, part in LACKING.items():
        truth = np.load(folder / f"{name}.npy").ravel()[part]
        with pytest.raises(sw.FormatError, match=f"{truth.size} of the 12 values.*not recorded"):
            sw.load(folder / f"{name}.txt")
        assert_digits(sw.load(folder / f"{name}.txt", partial=True), truth)
    for name, keys in PARTIAL_SPARSE.items():
        with pytest.raises(sw.FormatError, match="partial dump"):
            sw.load(folder / f"{name}.txt")
        assert sw.load(folder / f"{name}.txt", partial=True).keys.tolist() == keys
    with pytest.raises(sw.FormatError, match="uninitialised"):
        sw.load(folder / "uninit.txt")


def test_niutensor_binary_dumps(samples):
    for name in ("bin_f16", "bin_f32", "bin_int"):
        path = samples / f"niutensor/{name}.bin"
        (truth,) = truths(path)
        assert_same(sw.load(path, spec=sw.Spec(truth.shape, dtype=truth.dtype)), truth)
    with pytest.raises(sw.FormatError, match=r"cut short: expected 32 bytes.*found 16"):
        sw.load(samples / "niutensor/bin_f64_truncated.bin", spec="4 float64")


@pytest.mark.parametrize("name", ["f16_bits", "int_2d", "zero_size"])
def test_we_write_niutensor_dumps_as_it_does(samples, name):
    path, stream = samples / f"niutensor/{name}.txt", io.BytesIO()
    sw.save(stream, sw.load_all(path), "niutensor")
    assert stream.getvalue() == path.read_bytes()


@pytest.mark.parametrize("mmap", [False, True])
def test_megengine_files(samples, mmap):
    paths = [path for path in (samples / "megengine").rglob("*.bin") if "Quant" not in path.name]
    assert len(paths) == 27
    for path in paths:
        for x, truth in zip(sw.load_all(path, mmap=mmap).values(), truths(path), strict=True):
            assert_same(x.astype(sw.float32) if path.stem == "BFloat16" else x, truth)


def test_we_write_megdnn_records_as_it_does(samples):
    for path in (samples / "megengine").glob("*.bin"):
        if path.stem not in ("QuantizedS8_unreadable", "ndim0"):
            stream, named = io.BytesIO(), path.stem if path.stem[0].isupper() else None
            sw.save(stream, sw.load_all(path), "megdnn", megdnn_dtype=named)
            assert stream.getvalue() == path.read_bytes(), path.name


def test_a_quantised_record_says_how_to_read_it(samples):
    path = samples / "megengine/QuantizedS8_unreadable.bin"
    with pytest.raises(sw.FormatError, match=r"lacks the scale.*offset=18"):
        sw.load(path)
    assert_same(sw.load(path, spec="2x3 int8 offset=18", format="raw"), truths(path)[0])


def test_a_blocked_io_dump_unpacks_to_its_source(samples):
    source = np.load(samples / "megengine/iodump/nchw44_source.npy")
    spec = sw.Spec(source.shape, layout="NCHW44")
    assert_same(sw.load(samples / "megengine/iodump/nchw44_packed.bin", spec=spec), source)


def test_an_nntrainer_model(samples, tmp_path):
    path = samples / "nntrainer/mnist_model.bin"
    with np.load(path.with_suffix(".npz")) as archive:
        weights = {name: array for name, array in archive.items() if name != "epoch_iteration"}
    specs = {name: sw.Spec.from_nntrainer(array.shape) for name, array in weights.items()}
    loaded = sw.load_all(path, specs, "nntrainer")
    for name, array in weights.items():
        assert_same(loaded[name], array)
    assert (loaded["epoch"].item(), loaded["iteration"].item()) == (1500, 46500)
    sw.save(tmp_path / "model.bin", loaded, "nntrainer")
    assert (tmp_path / "model.bin").read_bytes() == path.read_bytes()
