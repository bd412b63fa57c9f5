"""The models, where their files come from, and what they are given."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks import data

Inputs = dict[str, np.ndarray]

GPT2_CACHE = [f"past{number}" for number in range(12)]  # keys, then values, for each of six layers
GPT2_HEADS, GPT2_HEAD_SIZE = 12, 64
ONNX_RUNTIME, OPENVINO = "ONNX Runtime", "OpenVINO"
_GOALS = {"float32": 1.25, "int8": 1.1, "bfloat16": 1.1}  # the fastest peer's time over ours
_BATCHES = (1, 8)


class Source(NamedTuple):
    """An ONNX file: one that a repository publishes, or one that is exported from its weights."""

    network: str
    repository: str
    exporter: str | None = None
    published: str | None = None
    quantizer: str | None = None  # a function in quantizing.py

    @property
    def unquantized(self) -> "Source":
        """The float32 model."""
        return self._replace(quantizer=None)

    def path(self, folder: Path) -> Path:
        """Return the file in a folder, having put it there if it was not."""
        words = filter(None, (self.network, self.exporter, self.quantizer))
        path = folder / f"{'_'.join(words)}.onnx"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            # An exporter leaves threads and gigabytes behind, so it gets a process of its own.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(self._create, path).result()
        return path

    def _create(self, path: Path) -> None:
        with TemporaryDirectory(dir=path.parent) as drafts:
            draft = Path(drafts, path.name)
            if self.quantizer:
                from benchmarks.models import quantizing

                getattr(quantizing, self.quantizer)(self.unquantized.path(path.parent), draft)
            elif self.published:
                from huggingface_hub import hf_hub_download

                shutil.copy(hf_hub_download(self.repository, self.published), draft)
            else:
                from benchmarks.models.exporting import export

                export(self.network, self.repository, self.exporter, draft)
            for file in sorted(draft.parent.iterdir(), key=draft.__eq__):  # after its weights
                file.replace(path.with_name(file.name))


class Case(NamedTuple):
    """A model with inputs of one size."""

    model: str
    label: str
    source: Source
    inputs: Callable[[], Inputs]
    goal: float | None = None
    precision: str = "float32"
    peers: tuple[str, ...] = (ONNX_RUNTIME,)  # with none, our result is only checked

    @property
    def title(self) -> str:
        """What the command line's words select by."""
        return f"{self.model} {self.label}"


def _pictures(batch: int) -> Inputs:
    return {"x": data.normal(batch, 3, 224, 224)}


def _tokens(batch: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1000, 30_000, (batch, count))


def _sentences(batch: int, length: int) -> Inputs:
    tokens = _tokens(batch, length)
    mask = np.ones_like(tokens)
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * mask}


def _continuation(batch: int, old: int, new: int) -> Inputs:
    shape = (batch, GPT2_HEADS, old, GPT2_HEAD_SIZE)
    cache = {name: data.normal(*shape, seed=seed) for seed, name in enumerate(GPT2_CACHE)}
    mask = np.ones((batch, old + new), np.int64)
    return {"input_ids": _tokens(batch, new), "attention_mask": mask, **cache}


def _phonemes(count: int) -> Inputs:
    scales = np.array([0, 1, 0], np.float32)  # no noise, the usual pace, and no noise in lengths
    return {"input": _tokens(1, count) % 100, "input_lengths": np.array([count]), "scales": scales}


def _in_precisions(
    model: str, size: str, source: Source, inputs: Callable[[int], Inputs], others: list[str]
) -> Iterator[Case]:
    """Yield the cases with goals: float32, and `others`, which are bfloat16 or quantisers."""
    for name, batch in product(["float32", *others], _BATCHES):
        precision = name if name in _GOALS else "int8"
        is_quantized = precision == "int8"
        yield Case(
            model,
            f"{f'{name} int8' if is_quantized else name}, {size}batch {batch}",
            source._replace(quantizer=name) if is_quantized else source,
            partial(inputs, batch),
            _GOALS[precision],
            precision,
            (OPENVINO,) if precision == "bfloat16" else (ONNX_RUNTIME, OPENVINO),
        )


def _cases() -> Iterator[Case]:
    for model, network, repository, precisions in [
        ("ResNet-50", "resnet50", "microsoft/resnet-50", ["static", "bfloat16"]),
        ("MobileNetV2", "mobilenetv2", "timm/mobilenetv2_100.ra_in1k", ["static"]),
        ("ViT-B/16", "vit", "google/vit-base-patch16-224", ["bfloat16"]),
    ]:
        source = Source(network, repository, "script")
        yield from _in_precisions(model, "", source, _pictures, precisions)
        other = source._replace(exporter="dynamo")
        yield Case(model, "by dynamo, batch 1", other, partial(_pictures, 1), peers=())
    source = Source("minilm", "Xenova/all-MiniLM-L6-v2", published="onnx/model.onnx")
    sentences = partial(_sentences, length=128)
    yield from _in_precisions(
        "MiniLM-L6", "128 tokens, ", source, sentences, ["dynamic", "bfloat16"]
    )
    for length in (16, 384):
        label, inputs = f"float32, {length} tokens, batch 1", partial(_sentences, 1, length)
        yield Case("MiniLM-L6", label, source, inputs, peers=(ONNX_RUNTIME, OPENVINO))
    source = Source("gpt2", "distilbert/distilgpt2", "script")
    for batch, old, new in [(1, 64, 1), (8, 64, 1), (1, 16, 48)]:
        label = f"float32, {new} after {old} tokens, batch {batch}"
        yield Case("distilgpt2", label, source, partial(_continuation, batch, old, new))
    other, inputs = source._replace(exporter="dynamo"), partial(_continuation, 1, 64, 1)
    yield Case("distilgpt2", "by dynamo, batch 1", other, inputs, peers=())
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    source = Source("piper", "rhasspy/piper-voices", published=voice)
    yield Case("Piper", "float32, 64 phonemes, batch 1", source, partial(_phonemes, 64))


CASES = list(_cases())
