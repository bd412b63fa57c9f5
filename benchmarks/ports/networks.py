"""The reference models, with published weights, and their inputs."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import skimage.data
import torch
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from PIL import Image, ImageOps
from safetensors.torch import load_file
from tokenizers import Tokenizer

from benchmarks.ports import architectures

Tensors = dict[str, np.ndarray]

_SIDE = 112  # pixels
_TOKENS = 24
_RATE, _HOP, _FRAMES = 16_000, 160, 96  # samples in a second and in a frame; about a second
SAMPLES = 3  # the first so many photos or sentences are dumped, and the rest calibrate
_PHOTOS = ("chelsea.png", "coffee.png", "astronaut.png", "rocket.jpg", "motorcycle_left.png")
_SENTENCES = (
    "The ferry left the harbour at dawn, and by noon the islands were out of sight.",
    "How do I convert a model to run on a phone without losing accuracy?",
    "In 1912, 37 members voted against the bill; it passed anyway.",
    "Simmer the onions in butter until they are soft, then add the rice and the stock.",
    "Why does my program crash when the list is empty?",
    "Prices rose by 4.5% last year, the fastest in a decade.",
    "She opened the letter, read it twice, and said nothing to anyone.",
    "A glacier moves because ice deforms under its own weight.",
)


@dataclass(frozen=True)
class Network:
    """A float32 model, the values that a user would dump from it, and inputs."""

    model: onnx.ModelProto
    layers: list[str]
    samples: list[Tensors]
    calibration: list[Tensors]

    @property
    def has_attention(self) -> bool:
        """Whether it is a transformer."""
        return any(node.op_type == "Softmax" for node in self.model.graph.node)


def _photos() -> list[Tensors]:
    folder = Path(skimage.data.__path__[0])
    photos = [ImageOps.fit(Image.open(folder / name), (_SIDE, _SIDE)) for name in _PHOTOS]
    photos += [ImageOps.mirror(photo) for photo in photos[:SAMPLES]]
    pixels = np.stack(photos).transpose(0, 3, 1, 2) / np.float32(255)
    return [{"image": np.ascontiguousarray(image[None])} for image in pixels]


def _spectrogram(seed: int) -> Tensors:
    """Return Whisper's input for a synthetic voice: a gliding buzz through moving formants."""
    rng, times = np.random.default_rng(seed), np.arange(_FRAMES * _HOP) / _RATE

    def gliding(low: float, high: float) -> np.ndarray:
        return np.interp(times, np.linspace(0, times[-1], 7), rng.uniform(low, high, 7))

    harmonics = np.arange(1, 30)[:, None] * gliding(90, 240)
    formants = gliding(300, 800), gliding(900, 2200), gliding(2400, 3200)
    gains = sum(1 / (1 + ((harmonics - formant) / 80) ** 2) for formant in formants)
    voice = (gains * np.sin(2 * np.pi * harmonics.cumsum(1) / _RATE)).sum(0)
    sound = voice * gliding(-0.05, 0.2).clip(0) + rng.normal(0, 1e-3, times.size)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(sound, 200), 400)[:-1:_HOP]
    powers = np.abs(np.fft.rfft(frames * np.hanning(400))) ** 2
    mels = np.log1p(np.fft.rfftfreq(400, 1 / _RATE) / 700)
    bands = (1 - np.abs(mels / mels[-1] * 81 - np.arange(1, 81)[:, None])).clip(1e-9)
    logs = np.log10(bands / bands.sum(1, keepdims=True) @ powers.T / 40)
    return {"spectrogram": np.float32(logs.clip(logs.max() - 8)[None] / 4 + 1)}


def _tokens(repository: str, repeats: int = 1) -> list[list[int]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()
    return [list(tokenizer.encode(text * repeats).ids)[:_TOKENS] for text in _SENTENCES]


def _renumbered(tokens: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the tokens in use, and sequences of their ranks: the other embeddings are dropped."""
    padded = np.array([row + [0] * (_TOKENS - len(row)) for row in tokens])
    used, ranks = np.unique(padded, return_inverse=True)
    return used, ranks.reshape(len(tokens), 1, _TOKENS)


def _checkpoint(repository: str) -> dict[str, torch.Tensor]:
    return load_file(hf_hub_download(repository, "model.safetensors"))


def _exported(
    module: torch.nn.Module, inputs: list[Tensors], outputs: int = 1, **options: object
) -> Network:
    """Export with PyTorch. The last layers, so many as `outputs`, are the model's outputs."""
    example = tuple(map(torch.from_numpy, inputs[0].values()))
    layers, file = list(module.eval()(*example)), io.BytesIO()
    names = {"input_names": list(inputs[0]), "output_names": layers}
    with warnings.catch_warnings(action="ignore"):  # of the tracer, which is the quicker exporter
        torch.onnx.export(module, example, file, dynamo=False, **names, **options)
    model = onnx.load_from_string(file.getvalue())
    del model.graph.output[:-outputs]
    return Network(model, layers, inputs[:SAMPLES], inputs[SAMPLES:])


def _resnet18() -> Network:
    module = architectures.ResNet18(_checkpoint("timm/resnet18.a1_in1k"))
    # Without folding, batch norms stay nodes of their own.
    return _exported(module, _photos(), outputs=2, opset_version=17, do_constant_folding=False)


def _mobilenetv2() -> Network:
    module = architectures.MobileNetV2(_checkpoint("timm/mobilenetv2_100.ra_in1k"))
    return _exported(module, _photos(), opset_version=13)


def _efficientnet() -> Network:
    module = architectures.EfficientNet(_checkpoint("timm/efficientnet_b0.ra_in1k"))
    return _exported(module, _photos(), opset_version=17)


def _whisper() -> Network:
    prefix, weights = "model.encoder.", _checkpoint("openai/whisper-tiny")
    weights = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
    weights["embed_positions.weight"] = weights["embed_positions.weight"][: _FRAMES // 2]
    sounds = [_spectrogram(seed) for seed in range(len(_SENTENCES))]
    return _exported(architectures.WhisperEncoder(weights), sounds, opset_version=20)


def _dinov2() -> Network:
    module = architectures.DinoV2(_checkpoint("facebook/dinov2-small"))
    return _exported(module, _photos(), opset_version=20)


def _smollm2() -> Network:
    repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
    used, sequences = _renumbered(_tokens(repository, repeats=3))
    weights = _checkpoint(repository)
    kept = ("model.norm.", *(f"model.layers.{layer}." for layer in range(3)))
    table = {"model.embed_tokens.weight": weights["model.embed_tokens.weight"][used]}
    module = architectures.SmolLM2(table | {k: v for k, v in weights.items() if k.startswith(kept)})
    return _exported(module, [{"input_ids": ids} for ids in sequences], opset_version=17)


def _minilm() -> Network:
    """Return the published export, which has dynamic shapes, and norms and GELU written out."""
    repository = "Xenova/all-MiniLM-L6-v2"
    model = onnx.load(hf_hub_download(repository, "onnx/model.onnx"))
    used, sequences = _renumbered(_tokens(repository))
    [table] = (tensor for tensor in model.graph.initializer if "word_embeddings" in tensor.name)
    table.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(table)[used], table.name))
    inputs = [
        {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": np.zeros_like(ids)}
        for ids in sequences
    ]
    parts = (
        "attention/self/query/Add",
        "attention/self/key/Add",
        "attention/self/Softmax",
        "attention/output/LayerNorm/Add_1",
        "intermediate/intermediate_act_fn/Mul_1",
        "output/LayerNorm/Add_1",
    )
    nodes = [f"/encoder/layer.{layer}/{part}" for layer in range(6) for part in parts]
    nodes.insert(-4, "/encoder/layer.5/attention/self/Add")  # scores, with the mask's -3e38
    layers = [f"{node}_output_0" for node in ("/embeddings/LayerNorm/Add_1", *nodes[:-1])]
    layers.append("last_hidden_state")
    return Network(model, layers, inputs[:SAMPLES], inputs[SAMPLES:])


NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet18": _resnet18,
    "minilm": _minilm,
    "dinov2": _dinov2,
    "mobilenetv2": _mobilenetv2,
    "smollm2": _smollm2,
    "efficientnet": _efficientnet,
    "whisper": _whisper,
}
