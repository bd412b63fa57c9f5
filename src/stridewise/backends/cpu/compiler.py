"""From kernel IR to an address that can be called, by way of LLVM and the disk cache."""

import os
import sys
import threading
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from stridewise.backends.cpu.c_library import pinned_functions
from stridewise.backends.cpu.render import render_kernel, render_routine
from stridewise.backends.cpu.targets import host_target
from stridewise.backends.disk_cache import DiskCache
from stridewise.core.collector import collector_paused
from stridewise.core.interrupts import uninterrupted
from stridewise.core.locks import fork_safe, held_from_exit
from stridewise.ir.builder import Builder
from stridewise.ir.target import Target
from stridewise.plans.launches import KernelSpec

# Vectors, unrolling and hoisting are explicit in the IR, so few passes are left to run.
_PASSES = ("sroa", "instruction_combine", "simplify_cfg", "loop_rotate", "simplify_cfg")

# JITLink maps a kernel's code and constants as one block. llvmlite has only the older linker on
# Windows, which may put them gigabytes apart, so there the code holds whole addresses.
_USES_JIT_LINK = sys.platform != "win32"


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm  # takes about as long to import as NumPy

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def _new_machine(target: Target, effort: int = 2) -> Any:
    if not target.triple.startswith(_llvm().get_process_triple()):
        _llvm().initialize_all_targets()  # which pages in 12 MB that the host's code does not need
        _llvm().initialize_all_asmprinters()
    family = _llvm().Target.from_triple(target.triple)
    reloc, model = ("pic", "small") if _USES_JIT_LINK else ("static", "large")
    return family.create_target_machine(
        target.cpu, target.features, opt=effort, reloc=reloc, codemodel=model, jit=True
    )


_machine = cache(_new_machine)


def translate(source: str, target: Target, *, assembly: bool = False) -> bytes:
    """Compile LLVM text to object code, or to assembly to read. Any target will do."""
    llvm, machine = _llvm(), _machine(target)
    header = f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(header + source, context) as module,
        llvm.create_pipeline_tuning_options() as tuning,
        llvm.create_pass_builder(machine, tuning) as builder,
        llvm.create_new_module_pass_manager() as passes,
    ):
        module.verify()
        for name in _PASSES:
            getattr(passes, f"add_{name}_pass")()
        passes.run(module, builder)
        return bytes(
            machine.emit_assembly(module).encode() if assembly else machine.emit_object(module)
        )


class Compiler:
    """Compiles each kernel once. Code stays loaded for good: workers outlive the interpreter."""

    def __init__(self) -> None:
        self.compiled = 0  # how many kernels were in neither memory nor the disk cache
        # No thread may be in LLVM when a fork copies its locks, or the exit destroys its globals.
        self.lock = held_from_exit(fork_safe(threading.RLock()))
        self._addresses: dict[Hashable, int] = {}
        self._disk = DiskCache()
        self._target: Target | None = None
        self._linker: Any = None

    @property
    def target(self) -> Target:
        """The processor to generate for."""
        if self._target is None:
            with self.lock:
                self._target = host_target()
        return self._target

    @property
    def has_started(self) -> bool:
        """Whether LLVM has been loaded, which takes as long as dozens of kernels."""
        return self._linker is not None

    def kernel(self, spec: KernelSpec, target: Target) -> int:
        """Return the address of a kernel."""
        if address := self._addresses.get((spec, target)):
            return address
        with self.lock, collector_paused():
            if (spec, target) not in self._addresses:
                k = spec.build(target)
                self._addresses[spec, target] = self._load(k, render_kernel(k))
            return self._addresses[spec, target]

    def routine(self, generator: Callable[[Builder], None]) -> int:
        """Return the address of a function that takes its parameters as C does."""
        with self.lock:
            if generator not in self._addresses:
                k = Builder(generator.__name__, self.target)
                generator(k)
                self._addresses[generator] = self._load(k, render_routine(k))
            return self._addresses[generator]

    @uninterrupted()  # or llvmlite may free an object twice
    def _load(self, k: Builder, source: str) -> int:
        llvm, target = _llvm(), k.target._replace(cores=1)
        key = f"{llvm.llvm_version_info} {_PASSES} {_USES_JIT_LINK} {target}\n{source}"
        code = self._disk.read(key)
        if code is None:
            code = translate(source, k.target)
            self.compiled += 1
            self._disk.write(key, code)
        if self._linker is None:
            self._linker = llvm.create_lljit_compiler(
                _new_machine(self.target), use_jit_link=_USES_JIT_LINK
            )
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in pinned_functions().items():
            library.import_symbol(name, address)
        tracker = library.export_symbol(k.name).link(self._linker, f"k{os.urandom(8).hex()}")
        tracker.detach()
        return int(tracker[k.name])
