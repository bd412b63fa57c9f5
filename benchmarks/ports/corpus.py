"""Making the cases: each port healthy on three inputs, and each fault in a few ports."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

from benchmarks.ports.cases import Case, is_selected
from benchmarks.ports.faults import FAULTS, InDumps, InModel, InQuantised
from benchmarks.ports.graphs import Graph
from benchmarks.ports.networks import NETWORKS, SAMPLES, Network, Tensors
from benchmarks.ports.noise import excess_db, resembles
from benchmarks.ports.runtimes import RUNTIMES, dumping, unoptimised
from benchmarks.ports.sites import SITES, Site

_PORTS_PER_FAULT = 3

_NCNN = ("ncnn-bfloat16", "ncnn-float16")
_CNN = ("ort-float32", "ort-static", "ncnn-bfloat16", "ort-float16", "ort-codes", "ncnn-float16")
_TRANSFORMER = ("ort-float32", "ort-dynamic", "ort-float16", "ort-static", "openvino")
_PORTS = {
    "resnet18": (*_CNN, "openvino"),
    "minilm": _TRANSFORMER,  # pnnx crashes on it
    "dinov2": (*_TRANSFORMER, *_NCNN),
    "mobilenetv2": (*_CNN, "openvino"),
    "smollm2": (*_TRANSFORMER, *_NCNN),
    "efficientnet": ("ort-float32", "ort-float16", "openvino", "ncnn-bfloat16"),  # int8 ruins it
    "whisper": _TRANSFORMER,
}


def _can_have(runtime: str, fault: str) -> bool:
    if isinstance(FAULTS[fault], InQuantised):
        return runtime in ("ort-static", "ort-codes")
    if fault == "overflow":  # cannot be calibrated, or converted to float16
        return runtime in ("ort-float32", "ort-dynamic")
    if fault in ("bgr", "interleaved_rotary", "nearest_resize"):  # pnnx makes other faults of them
        return not runtime.startswith("ncnn")
    if fault in ("exchanged_names", "channels_last"):  # no fault in files without names or shapes
        return not runtime.startswith(("ort-codes", "ncnn"))
    return True


def _planned(network: str) -> Iterator[tuple[str, str, int, Site | None]]:
    """Yield each case's name, runtime, input and fault. Faults take the ports in turn."""
    for runtime in _PORTS[network]:
        for sample in range(SAMPLES):
            yield f"{network}/{runtime}/healthy{sample}", runtime, sample, None
    for number, site in enumerate(SITES[network]):
        able = [runtime for runtime in _PORTS[network] if _can_have(runtime, site.fault)]
        turns = range(number * _PORTS_PER_FAULT, (number + 1) * _PORTS_PER_FAULT)
        for runtime in dict.fromkeys(able[turn % len(able)] for turn in turns):
            yield f"{network}/{runtime}/{number:02}-{site.fault}", runtime, number % SAMPLES, site


class _Maker:
    """Makes one network's cases, and keeps what they share."""

    def __init__(self, corpus: Path, name: str) -> None:
        self.corpus, self.name = corpus, name
        self.converted: dict[object, onnx.ModelProto] = {}
        self.healthy: dict[str, tuple[list[Tensors], list[Tensors], str]] = {}
        self.planted: dict[Site, tuple[onnx.ModelProto, np.ndarray]] = {}

    @cached_property
    def network(self) -> Network:
        return NETWORKS[self.name]()

    @cached_property
    def references(self) -> list[Tensors]:
        folder, network = self.corpus / self.name, self.network
        references = list(map(unoptimised(dumping(network), network).run, network.samples))
        if not (folder / "model.onnx").exists():
            folder.mkdir(parents=True, exist_ok=True)
            for sample, reference in enumerate(references):
                np.savez(folder / f"input{sample}.npz", **network.samples[sample])
                np.savez(folder / f"reference{sample}.npz", **reference)
            onnx.save(network.model, folder / "model.onnx")
        return references

    def _healthy_model(self, runtime: str) -> onnx.ModelProto:
        convert = RUNTIMES[runtime].convert
        if convert not in self.converted:
            self.converted[convert] = convert(dumping(self.network), self.network)
        return self.converted[convert]

    def _run(
        self, runtime: str, model: onnx.ModelProto, inputs: list[Tensors]
    ) -> tuple[list[Tensors], list[Tensors], str]:
        """Return the dumps for each input, the values that they stand for, and the precision."""
        port, dequantised = (
            RUNTIMES[runtime].load(model, self.network),
            RUNTIMES[runtime].dequantised,
        )
        values = dumps = list(map(port.run, inputs))
        if dequantised is not None:
            values = list(map(dequantised(model, self.network).run, inputs))
        return dumps, values, port.precision

    def _plant(self, site: Site, sample: int) -> tuple[onnx.ModelProto, np.ndarray]:
        """Return the faulty float32 model and its bad layer, which must be the first to change."""
        if site not in self.planted:
            graph = Graph(dumping(self.network))
            FAULTS[site.fault].edit(graph, graph.nearest(site.layer, site.op_type))
            model = graph.pruned()
            dumps = unoptimised(model, self.network).run(self.network.samples[sample])
            reference = self.references[sample]
            first = next((k for k in dumps if not np.array_equal(dumps[k], reference[k])), None)
            if first != site.layer:
                raise RuntimeError(f"{site} first changes {first}")
            self.planted = {site: (model, dumps[first])}
        return self.planted[site]

    def _faulty(self, runtime: str, sample: int, site: Site) -> tuple[Tensors, Tensors]:
        """Return a faulty port's dumps, and the values that they stand for."""
        intended = None
        match FAULTS[site.fault]:
            case InDumps(_, edit):
                dumps, values = (
                    runs[sample] | edit(runs[sample], site.layer, runs[sample - 1])
                    for runs in self.healthy[runtime][:2]
                )
                return dumps, values
            case InQuantised(_, edit):
                graph = Graph(self._healthy_model(runtime))
                dequantise = graph.producer(site.layer)
                edit(graph, graph.producer(dequantise.input[0]), dequantise)
                model = graph.pruned()
            case InModel():
                model, intended = self._plant(site, sample)
                model = RUNTIMES[runtime].convert(model, self.network)
        [dumps], [values], _ = self._run(runtime, model, [self.network.samples[sample]])
        if intended is not None and not resembles(values[site.layer], intended):
            raise RuntimeError(f"{runtime} does not compute {site} as it was planted")
        return dumps, values

    def make(self, name: str, runtime: str, sample: int, site: Site | None) -> Case:
        """Run one port, and write its dumps."""
        reference = self.references[sample]
        if runtime not in self.healthy:
            model = self._healthy_model(runtime)
            self.healthy[runtime] = self._run(runtime, model, self.network.samples)
        *runs, precision = self.healthy[runtime]
        dumps, healthy = (run[sample] for run in runs)
        if site is not None:
            dumps, values = self._faulty(runtime, sample, site)
        (self.corpus / name).mkdir(parents=True, exist_ok=True)
        is_shown = all(x.dtype.name == precision for x in dumps.values())
        case = Case(
            name,
            model=f"{self.name}/model.onnx",
            input=f"{self.name}/input{sample}.npz",
            reference=f"{self.name}/reference{sample}.npz",
            port=f"{name}/{RUNTIMES[runtime].write(self.corpus / name, dumps).name}",
            precision=None if is_shown else precision,
        )
        if site is None:
            return case
        excess = {
            k: excess_db(values[k], healthy[k], reference[k], precision, by_channel=k == site.layer)
            for k in reference
        }
        return replace(
            case,
            first_bad=site.layer,
            cause=FAULTS[site.fault].cause,
            excess_db=max(excess.values()),
            first_excess_db=excess[site.layer],
        )


def make_cases(corpus: Path, words: list[str]) -> Iterator[Case]:
    """Make the selected cases that the folder lacks, and yield each."""
    for network in NETWORKS:
        maker = _Maker(corpus, network)
        for name, *plan in _planned(network):
            if is_selected(name, words) and not (corpus / name / "case.json").exists():
                case = maker.make(name, *plan)
                case.save(corpus)
                yield case
