"""A model in ONNX Runtime, with its values under the names that we give them."""

import json
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from stridewise.backends.cpu.device import get_num_threads
from stridewise.core.errors import ArgumentError, DTypeError, UnsupportedError
from stridewise.io.formats.onnx_model import read_proto
from stridewise.io.input_file import import_extra
from stridewise.onnx.functions import inline_functions
from stridewise.onnx.graph import written_by
from stridewise.onnx.model import load
from stridewise.onnx.profiling import WARM_UPS, Profile, Timing, median_seconds, repeated
from stridewise.onnx.reading import interface_of
from stridewise.onnx.runtimes import Inputs
from stridewise.ops.importing import asarray

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_ONLY_FATAL = 4  # its errors are raised too, and its log does not escape names
_KERNEL_TIME = "_kernel_time"  # ends the name of a node's event in its profile


class OnnxRuntime:
    """A model on ONNX Runtime's CPU provider, with as many threads as we would use."""

    def __init__(self, path: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports the user's sessions
        self._library, self._path = import_extra("onnxruntime", "onnxruntime"), path
        self.interface = interface_of(read_proto(path))

    def outputs(self, inputs: Inputs) -> dict[str, Any]:
        """Return the graph's outputs, with all of its optimisations."""
        with _its_errors():
            session = self._session(self._path, self._options())
            names = [x.name for x in session.get_outputs()]
            return dict(_named(names, session.run(names, _arrays(inputs))))

    def values(self, inputs: Inputs) -> Iterator[tuple[str, Any]]:
        """Yield each node's outputs, with no optimisations. It returns them all at once."""
        model = inline_functions(read_proto(self._path))
        declared = [x.name for x in model.graph.output]
        names = list(dict.fromkeys([*self._intermediates(model), *declared]))
        for name in names:
            if name not in declared:
                model.graph.output.add(name=name)
        options = self._options()
        options.graph_optimization_level = self._library.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry(_DATA_FOLDER, str(self._path.absolute().parent))
        with _its_errors():
            results = self._session(model.SerializeToString(), options).run(names, _arrays(inputs))
        return _named(names, results)

    def profile(self, inputs: Inputs) -> Profile:
        """Time the nodes with its own profiler, and whole runs without."""
        arrays, options, runs = _arrays(inputs), self._options(), defaultdict(list)
        with _its_errors(), TemporaryDirectory() as folder:
            whole = median_seconds(partial(self._session(self._path, options).run, None, arrays))
            options.enable_profiling, options.profile_file_prefix = True, str(Path(folder, "run"))
            session = self._session(self._path, options)
            count = WARM_UPS + len(repeated(lambda: len(session.run(None, arrays))))
            events = json.loads(Path(session.end_profiling()).read_bytes(), strict=False)
        for event in events:
            if event["cat"] == "Node" and event["name"].endswith(_KERNEL_TIME):
                node = event["name"].removesuffix(_KERNEL_TIME), event["args"]["op_name"]
                runs[node].append(event["dur"] / 1e6)
        # A node in a loop's body has several events in each run.
        timings = [Timing(*node, median(x) * len(x) / count) for node, x in runs.items()]
        how = "as ONNX Runtime has fused them, by its profiler"
        return Profile(timings, how, whole, "without the profiler")

    def _intermediates(self, model: Any) -> list[str]:
        try:
            return written_by(load(self._path)._network.graph.nodes)
        except UnsupportedError:  # so there is no dump of ours to agree with
            nodes = (node for node in model.graph.node if node.op_type != "Constant")
            return [name for node in nodes for name in node.output if name]

    def _options(self) -> Any:
        options = self._library.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = get_num_threads(), _ONLY_FATAL
        return options

    def _session(self, model: Path | bytes, options: Any) -> Any:
        return self._library.InferenceSession(model, options, ["CPUExecutionProvider"])


@contextmanager
def _its_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, OSError):
        raise
    except Exception as error:  # its own have no other base in common
        raise ArgumentError(f"ONNX Runtime cannot run the model: {error}") from None


def _arrays(inputs: Inputs) -> dict[str, Any]:
    return {name: np.asarray(x, order="C") for name, x in inputs.items() if x is not None}


def _named(names: Sequence[str], results: list[Any]) -> Iterator[tuple[str, Any]]:
    for name, x in zip(names, results, strict=True):
        try:
            value = x and [*map(asarray, x)] if isinstance(x, list | None) else asarray(x)
        except DTypeError:
            warnings.warn(f"skipped {name!r}, which no tensor can hold.", stacklevel=2)
        else:
            yield name, value
