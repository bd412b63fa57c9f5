"""`sw.compare_runs` and `sw.record`."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import stridewise as sw
from stridewise.cli import app


@pytest.fixture
def layers(rng):
    return {name: rng.normal(size=(1, 6, 9, 7)).astype("f4") for name in ("z", "m", "a")}


def test_dicts_files_and_the_command_agree(layers, tmp_path):
    port = layers | {"m": layers["m"][:, ::-1], "a": layers["a"] * 2}
    paths = tmp_path / "ref.npz", tmp_path / "dev.npz"
    for path, tensors in zip(paths, (layers, port), strict=True):
        np.savez(path, **tensors)
    printed = json.loads(CliRunner().invoke(app, ["diff", *map(str, paths), "--json"]).stdout)
    for sides in (paths, (layers, port), (layers, str(paths[1])), (paths[0], port)):
        found = sw.compare_runs(*sides)
        assert (bool(found), found.first_bad) == (False, "m")
        assert found.tensors["m"].causes == ("channel_order",)
        assert json.loads(json.dumps(found.to_dict())) == printed
        np.testing.assert_array_equal(found.values("a"), (port["a"], layers["a"]))
    assert "FIRST BAD  m" in str(found)


def test_a_dict_is_compared_with_raw_files(layers, tmp_path):
    for number, x in enumerate(layers.values()):
        x.transpose(0, 2, 3, 1).astype("f2").tofile(tmp_path / f"{number}.raw")
    tensors = {name: sw.asarray(x).to(layout="NHWC") for name, x in layers.items()}
    found = sw.compare_runs(tensors, tmp_path, dtype=np.float16)
    assert found and "read as float16 NHWC" in str(found)
    assert not sw.compare_runs(tensors, tmp_path, exact=True)


def test_what_is_no_tensor_is_listed_as_skipped(layers, tmp_path):
    np.savez(tmp_path / "ref.npz", **layers, model="resnet", settings={"batch": 1})
    found = sw.compare_runs(tmp_path / "ref.npz", layers | {"device": "npu"})
    assert found and found.to_dict()["skipped"] == ["ref.npz:model", "ref.npz:settings", "device"]


@pytest.mark.parametrize(
    ("other", "message"),
    [(np.ones(3), "sw.compare"), ({1: 2.0}, "must be str"), ({"z": object()}, r"other\['z'\]")],
)
def test_what_is_no_run_is_refused(layers, other, message):
    with pytest.raises(sw.Error, match=message):
        sw.compare_runs(layers, other)


@pytest.fixture(params=["stridewise", "torch"])
def library(request):
    return pytest.importorskip(request.param)


def network(library):
    class Double(library.nn.Module):
        def forward(self, x):
            x *= 2
            return x

    class Net(library.nn.Module):
        def __init__(self):
            super().__init__()
            self.double_it, self.dense = Double(), library.nn.Linear(4, 3)

        def forward(self, x):
            y = self.double_it(self.double_it(self.dense(x)))
            return {"y": y, "more": (None, y + 1)}

    return Net()


def test_record_copies_each_output_in_order(library):
    net, x = network(library), library.ones((2, 4))
    with sw.record(net) as seen:
        net(x)
    net(x)
    assert list(seen) == ["dense", "double_it", "double_it#2", "output:y", "output:more:1"]
    first = np.asarray(net.dense(x).detach())
    expected = [first, 2 * first, 4 * first, 4 * first, 4 * first + 1]
    np.testing.assert_array_equal([np.asarray(x) for x in seen.values()], expected)
    assert sw.compare_runs(seen, dict(zip(seen, expected, strict=True)), exact=True)


def test_record_takes_some_modules_and_leaves_no_hook_after_an_error(library):
    net, x = network(library), library.ones((2, 4))
    with pytest.raises(KeyError), sw.record(net, only="den*") as seen:
        net(x)["absent"]
    net(x)
    assert list(seen) == ["dense"]
    with pytest.raises(sw.ArgumentError, match="'dense'"), sw.record(net, only=["dens"]):
        pass
