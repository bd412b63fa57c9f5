"""Converting a model for each runtime, running it, and writing what it gives."""

import subprocess
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnxruntime import GraphOptimizationLevel, quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from benchmarks.ports.graphs import with_outputs
from benchmarks.ports.networks import Network, Tensors

# Without VNNI, the products of unsigned activations and signed weights saturate.
_CODES = quantization.QuantType.QUInt8


class Port(NamedTuple):
    """A model that is ready to run."""

    run: Callable[[Tensors], Tensors]  # from inputs to the dumped layers, by the reference's names
    precision: str  # of the coarsest step in its arithmetic


def _write_named(folder: Path, dumps: Tensors) -> Path:
    np.savez(folder / "port.npz", **dumps)
    return folder / "port.npz"


def _write_numbered(folder: Path, dumps: Tensors) -> Path:
    """Write as ncnn's user would, whose tensors have numbers for names, and no batch axis."""
    (folder / "port").mkdir(exist_ok=True)
    for number, values in enumerate(dumps.values()):
        np.save(folder / "port" / f"out{number}.npy", values[0])
    return folder / "port"


def _write_raw(folder: Path, dumps: Tensors) -> Path:
    (folder / "port").mkdir(exist_ok=True)
    for number, values in enumerate(dumps.values()):
        values.tofile(folder / "port" / f"op_{number}.raw")
    return folder / "port"


def _session(model: onnx.ModelProto, **settings: Any) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    for name, value in {"intra_op_num_threads": 1, "log_severity_level": 3, **settings}.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _in_onnxruntime(model: onnx.ModelProto, network: Network, precision: str, **options) -> Port:
    session = _session(model, **options)
    return Port(lambda x: dict(zip(network.layers, session.run(None, x), strict=True)), precision)


def unoptimised(model: onnx.ModelProto, network: Network) -> Port:
    """Run the nodes one by one in float32. This makes the reference's dumps."""
    level = GraphOptimizationLevel.ORT_DISABLE_ALL
    return _in_onnxruntime(model, network, "float32", graph_optimization_level=level)


def _float16(model: onnx.ModelProto, network: Network) -> onnx.ModelProto:
    return convert_float_to_float16(deepcopy(model), keep_io_types=list(network.samples[0]))


def _through_file(write: Callable[[str], object]) -> onnx.ModelProto:
    with TemporaryDirectory() as folder:
        write(f"{folder}/model.onnx")
        return onnx.load(f"{folder}/model.onnx")


def _folded(model: onnx.ModelProto, network: Network) -> onnx.ModelProto:
    """Fold batch norms into convolutions, as the quantiser's manual advises."""
    if network.has_attention:
        return deepcopy(model)
    basic = {"graph_optimization_level": GraphOptimizationLevel.ORT_ENABLE_BASIC}
    return _through_file(lambda path: _session(model, optimized_model_filepath=path, **basic))


def _dynamic(model: onnx.ModelProto, network: Network) -> onnx.ModelProto:
    options = {"op_types_to_quantize": ["MatMul"], "per_channel": True, "weight_type": _CODES}
    return _through_file(lambda path: quantization.quantize_dynamic(model, path, **options))


def _static(model: onnx.ModelProto, network: Network) -> onnx.ModelProto:
    # A transformer's masks and massive values fit no scale, so only its products' inputs get one.
    op_types = ["Conv", "Gemm", "MatMul"]
    if not network.has_attention:
        op_types += ["Add", "Clip", "GlobalAveragePool", "MaxPool", "Relu"]
    quantise = partial(
        quantization.quantize_static,
        _folded(model, network),
        calibration_data_reader=SimpleNamespace(
            get_next=partial(next, iter(network.calibration), None)
        ),
        op_types_to_quantize=op_types,
        activation_type=_CODES,
        weight_type=_CODES,
        extra_options={"OpTypesToExcludeOutputQuantization": ["MatMul"]},
        per_channel=model.opset_import[0].version >= 13,
    )
    return _through_file(quantise)


def _codes_in_onnxruntime(model: onnx.ModelProto, network: Network) -> Port:
    """Dump the integers that lie between the layers, and floats where there are none."""
    codes = {n.output[0]: n.input[0] for n in model.graph.node if n.op_type == "DequantizeLinear"}
    names = [codes.get(layer, layer) for layer in network.layers]
    model = deepcopy(model)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return _in_onnxruntime(model, network, "int8")


def _in_openvino(model: onnx.ModelProto, network: Network) -> Port:
    """Ask for bfloat16. A processor without it computes in float32, and the port says which."""
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "bf16", "INFERENCE_NUM_THREADS": 1}
    compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)
    used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    return Port(
        lambda x: dict(zip(network.layers, compiled(x).to_tuple(), strict=True)),
        {"bf16": "bfloat16", "f32": "float32"}[used],
    )


def _in_ncnn(model: onnx.ModelProto, network: Network, precision: str) -> Port:
    """Convert with pnnx, which stores weights as float16."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_bf16_storage = precision == "bfloat16"
    shapes = ",".join(
        str(list(x.shape)).replace(" ", "") + {"float32": "f32", "int64": "i64"}[x.dtype.name]
        for x in network.samples[0].values()
    )
    # The package's own command would import PyTorch first.
    pnnx = distribution("pnnx").locate_file("pnnx/pnnx")
    with TemporaryDirectory() as folder:
        onnx.save(model, f"{folder}/model.onnx")
        command = [pnnx, "model.onnx", f"inputshape={shapes}"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        if net.load_param(f"{folder}/model.ncnn.param") or net.load_model(
            f"{folder}/model.ncnn.bin"
        ):
            raise RuntimeError("ncnn cannot load what pnnx wrote")

    def run(inputs: Tensors) -> Tensors:
        with net.create_extractor() as extractor:
            for number, values in enumerate(inputs.values()):
                item = values[0].astype(np.int32 if values.dtype == np.int64 else np.float32)
                extractor.input(f"in{number}", ncnn.Mat(item).clone())
            results = [extractor.extract(f"out{n}") for n in range(len(network.layers))]
            if any(status for status, _ in results):
                raise RuntimeError("ncnn cannot run what pnnx wrote")
            return {
                layer: np.array(blob)[None]
                for layer, (_, blob) in zip(network.layers, results, strict=True)
            }

    return Port(run, precision)


class Runtime(NamedTuple):
    """One way to port a model."""

    load: Callable[[onnx.ModelProto, Network], Port]
    convert: Callable[[onnx.ModelProto, Network], onnx.ModelProto] = lambda model, _: model
    write: Callable[[Path, Tensors], Path] = _write_named
    # Integers mean nothing without their scales, so their errors are measured on this instead.
    dequantised: Callable[[onnx.ModelProto, Network], Port] | None = None


_in_int8 = partial(_in_onnxruntime, precision="int8")

RUNTIMES = {
    "ort-float32": Runtime(partial(_in_onnxruntime, precision="float32")),
    "ort-float16": Runtime(partial(_in_onnxruntime, precision="float16"), _float16),
    "ort-static": Runtime(_in_int8, _static),
    "ort-codes": Runtime(_codes_in_onnxruntime, _static, _write_raw, dequantised=_in_int8),
    "ort-dynamic": Runtime(_in_int8, _dynamic),
    "openvino": Runtime(_in_openvino),
    "ncnn-float16": Runtime(partial(_in_ncnn, precision="float16"), write=_write_numbered),
    "ncnn-bfloat16": Runtime(partial(_in_ncnn, precision="bfloat16"), write=_write_numbered),
}


def dumping(network: Network) -> onnx.ModelProto:
    """Return the network's model with each dumped layer as an output."""
    model = deepcopy(network.model)
    with_outputs(model, network.layers)
    return model
