# Each target sets up what it needs in .venv, and again whenever pyproject.toml changes.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4
SWEEPS := tests/sweep tests/kernels/test_targets.py
DEVICES := tests/devices tests/cuda
OUTSIDE := tests/clients tests/examples tests/comparison/test_ports.py tests/onnx/test_models.py \
	tests/test_manual.py

.PHONY: demo classify test test-outside test-sweep test-devices test-arm test-windows test-gpu lint \
	benchmark

demo: $(VENV)/.installed-examples
	$(BIN)/python examples/digits.py --output build/digits.safetensors

classify: $(VENV)/.installed-photos $(VENV)/.installed-onnx
	test -f build/resnet50.onnx || $(BIN)/python examples/export_resnet.py build/resnet50.onnx
	photos=$$($(BIN)/python -c 'import skimage.data; print(skimage.data.__path__[0])') && \
	$(BIN)/stridewise run build/resnet50.onnx --input "$$photos/chelsea.png" --input "$$photos/coffee.png" \
		--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --top 3

test: $(VENV)/.installed-test
	$(PYTEST) $(addprefix --ignore ,$(OUTSIDE) $(SWEEPS) $(DEVICES) tests/platforms)

# The examples, the manual, real models, and the libraries that we work with.
test-outside: $(VENV)/.installed-test
	$(PYTEST) $(OUTSIDE)

# Every processor's schedules and every dtype, with each access of a kernel checked.
test-sweep: $(VENV)/.installed-test
	$(PYTEST) --full-sweep $(SWEEPS)

# OpenCL on whatever device there is, such as PoCL, and CUDA on a stand-in driver.
test-devices: $(VENV)/.installed-test $(VENV)/.installed-opencl $(VENV)/.installed-cuda
	$(PYTEST) $(DEVICES)

# tests/platforms under QEMU, or under Wine, which each sets up in the user's cache folder.
# TESTS="..." gives pytest other arguments.
test-arm test-windows: $(VENV)/.installed-test
	PYTHON=$(abspath $(BIN))/python tools/platforms/$@ $(TESTS)

# Needs an NVIDIA GPU, and installs nothing: the Python is .venv's if that has CUDA, else $(PYTHON).
test-gpu:
	$(if $(wildcard $(VENV)/.installed-cuda),$(BIN)/python,$(PYTHON)) -m tools.gpu_report $(OPTIONS)

# mypy reads the types of the packages that the examples import.
lint: $(VENV)/.installed-lint $(VENV)/.installed-examples
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python -m benchmarks

# One stamp for each extra, so that only the benchmark brings in PyTorch.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable '.[$*]'
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# Two runs of pip must not share an environment, nor a benchmark its cores.
.NOTPARALLEL:
