"""Kernels are compiled once for all sizes and scalars, and only for what the processor has."""

import platform
import re
import sys

import pytest

import stridewise as sw
from stridewise.backends.cpu.compiler import Compiler, translate
from stridewise.backends.cpu.render import render_kernel
from stridewise.backends.cpu.targets import make_target, named_target
from stridewise.kernels.lowering import lower
from stridewise.plans.maps import plan_copy
from stridewise.plans.operands import Operand
from stridewise.plans.plan import Plan
from tests.runtime.children import run_python

X86 = "x86_64-unknown-linux-gnu"
AVX2 = dict.fromkeys(["sse2", "avx", "avx2", "fma", "f16c"], True)
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")


def cast_kernel(target):
    plan = Plan(target, argument_count=2)
    plan_copy(plan, Operand(0, sw.float32, (999,), (1,)), Operand(1, sw.int32, (999,), (1,)))
    return lower(plan).launches[0].kernel


def assembly(target):
    source = render_kernel(cast_kernel(target).build(target))
    return translate(source, target, assembly=True).decode()


@pytest.mark.skipif(sys.platform != "linux", reason="reads resident memory from /proc")
def test_new_lengths_and_scalars_need_no_new_kernels_and_little_memory(tmp_path):
    code = """
        def resident():
            with open("/proc/self/statm") as file:
                return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        x = sw.ones(1 << 20)
        (x * x).sum()
        before = resident()
        for length in range(20_000, 34_000, 7):
            assert (x[:length] * x[:length]).sum().item() == length
        for scalar in range(2000):
            assert (x[: 1 << 14] * scalar).sum().item() == scalar << 14
        print(CPU.compiler.compiled, resident() - before)
    """
    compiled, growth = map(int, run_python(code, STRIDEWISE_CACHE_DIR=tmp_path).split())
    assert 0 < compiled < 10
    assert growth < 20_000_000


def test_masked_avx512_is_not_used_whatever_the_processor_is_called():
    unmasked = make_target(X86, "skylake-avx512", AVX2 | {"avx512f": True})
    assert "zmm" in assembly(unmasked)
    for masked in (
        make_target(X86, "skylake-avx512", AVX2 | {"avx512f": False}),
        named_target(X86, "skylake-avx512", AVX2 | {"avx512f": False}),
    ):
        code = assembly(masked)
        assert "ymm" in code
        assert not re.search(r"zmm|%k[0-7]|[xy]mm(1[6-9]|[23]\d)", code)


@on_x86
def test_code_cached_for_other_features_is_not_reused(tmp_path, monkeypatch):
    monkeypatch.setenv("STRIDEWISE_CACHE_DIR", str(tmp_path))
    compiled = []
    # The vectors have one width throughout, so the features alone tell the entries apart.
    for has_fma in (True, False, True):
        target = make_target(X86, "haswell", AVX2 | {"fma": has_fma})
        compiler = Compiler()
        compiler.kernel(cast_kernel(target), target)
        compiled.append(compiler.compiled)
    assert compiled == [1, 1, 0]


@on_x86
def test_the_environment_chooses_a_lesser_processor():
    code = """
        x = sw.full(1 << 15, 1 + 2**-11 + 2**-30, dtype=sw.float64)
        print(CPU.target.cpu, CPU.target.vector_bytes, *set(x.astype(sw.float16).tolist()))
    """
    assert run_python(code, STRIDEWISE_CPU="x86-64") == "x86-64 16 1.0009765625"


def test_an_unknown_processor_is_an_error_and_not_a_crash():
    code = """
        try:
            sw.ones(1 << 20)
        except sw.DeviceError as error:
            print(error)
    """
    assert "STRIDEWISE_CPU is 'abacus'" in run_python(code, STRIDEWISE_CPU="abacus")
