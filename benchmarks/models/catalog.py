"""The models, where their files come from, and what they are given."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks import data

Inputs = dict[str, np.ndarray]

GPT2_CACHE = [f"past{number}" for number in range(12)]  # keys, then values, for each of six layers
GPT2_HEADS, GPT2_HEAD_SIZE = 12, 64
_GOAL = 0.9  # of the fastest peer's speed
_BATCHES = (1, 8)


class Source(NamedTuple):
    """An ONNX file: one that a repository publishes, or one that is exported from its weights."""

    network: str
    repository: str
    exporter: str | None = None
    published: str | None = None

    def path(self, folder: Path) -> Path:
        """Return the file in a folder, having put it there if it was not."""
        path = folder / f"{'_'.join(filter(None, (self.network, self.exporter)))}.onnx"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            # An exporter leaves threads and gigabytes behind, so it gets a process of its own.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(self._create, path).result()
        return path

    def _create(self, path: Path) -> None:
        with TemporaryDirectory(dir=path.parent) as drafts:
            draft = Path(drafts, path.name)
            if self.published:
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


def _cases() -> Iterator[Case]:
    for model, network, repository in [
        ("ResNet-50", "resnet50", "microsoft/resnet-50"),
        ("MobileNetV2", "mobilenetv2", "timm/mobilenetv2_100.ra_in1k"),
        ("ViT-B/16", "vit", "google/vit-base-patch16-224"),
    ]:
        for exporter in ("script", "dynamo"):
            source = Source(network, repository, exporter)
            for batch in _BATCHES:
                label = f"{exporter}, batch {batch}"
                yield Case(model, label, source, partial(_pictures, batch), _GOAL)
    source = Source("minilm", "Xenova/all-MiniLM-L6-v2", published="onnx/model.onnx")
    for batch, length in [(1, 16), (1, 128), (1, 384), (8, 128)]:
        label = f"{length} tokens, batch {batch}"
        yield Case("MiniLM-L6", label, source, partial(_sentences, batch, length), _GOAL)
    for exporter in ("script", "dynamo"):
        source = Source("gpt2", "distilbert/distilgpt2", exporter)
        for batch, old, new in [(1, 64, 1), (8, 64, 1), (1, 16, 48)]:
            label = f"{exporter}, {new} after {old} tokens, batch {batch}"
            yield Case("distilgpt2", label, source, partial(_continuation, batch, old, new))
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    source = Source("piper", "rhasspy/piper-voices", published=voice)
    yield Case("Piper", "64 phonemes, batch 1", source, partial(_phonemes, 64))


CASES = list(_cases())
