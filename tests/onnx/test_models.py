"""Files that others made, against ONNX Runtime. `python -m benchmarks.models` has larger ones."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pytest

import stridewise as sw
from tests.examples.conftest import from_hub
from tests.onnx.support import by_runtime

TOLERANCE = 1e-4  # relative L2


def assert_close(actual, expected):
    actual = np.asarray(actual.to("cpu"))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.linalg.norm(actual - expected) <= TOLERANCE * np.linalg.norm(expected)


def test_minilm_as_published(rng):
    from huggingface_hub import hf_hub_download

    path = from_hub(lambda: hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model, session = sw.onnx.load(path), onnxruntime.InferenceSession(path, options)
    for shape in [(1, 5), (1, 70), (2, 19), (2, 19)]:  # a shape that recurs is compiled
        mask = np.ones(shape, np.int64)
        mask[1:, -6:] = 0
        tokens = rng.integers(1000, 30_000, shape)
        feed = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * mask}
        assert_close(model(**feed), *session.run(None, feed))


def exported(torch, path, *, dynamo):
    """Write a network with something of ResNet, MobileNet and ViT, for batches of 3x16x16."""
    nn = torch.nn

    class Hybrid(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(
                nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
            )
            self.separable = nn.Sequential(
                nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.ReLU6(), nn.Conv2d(16, 16, 1)
            )
            self.norm, self.mix = nn.LayerNorm(16), nn.Linear(16, 48)
            self.head = nn.Sequential(nn.GELU(), nn.Linear(16, 10))

        def forward(self, x):
            x = self.stem(x)
            tokens = (x + self.separable(x)).flatten(2).transpose(1, 2)
            parts = self.mix(self.norm(tokens)).reshape(x.shape[0], -1, 3, 2, 8)
            mixed = nn.functional.scaled_dot_product_attention(
                *parts.permute(2, 0, 3, 1, 4).unbind()
            )
            return self.head(tokens + mixed.transpose(1, 2).flatten(2))[:, 0]

    torch.manual_seed(0)
    net, x = Hybrid(), torch.randn(2, 3, 16, 16)
    net(5 * x + 1)  # gives the batch norm some statistics
    options = {"dynamic_axes": {"x": {0: "batch"}}, "opset_version": 14}
    options = {"dynamic_shapes": [{0: "batch"}]} if dynamo else options
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(net.eval(), (x,), path, input_names=["x"], dynamo=dynamo, **options)
    return path


@pytest.mark.parametrize("dynamo", [False, True], ids=["script", "dynamo"])
def test_a_network_from_each_of_pytorchs_exporters(torch, rng, tmp_path, dynamo):
    path = exported(torch, tmp_path / "model.onnx", dynamo=dynamo)
    model = sw.onnx.load(path)
    for batch in (1, 3, 3):
        x = rng.standard_normal((batch, 3, 16, 16), np.float32)
        assert_close(model(x), *by_runtime(onnx.load(path), {"x": x}))
