"""Kernels for processors other than the host: they compile, and their schedules are right."""

import re
from types import SimpleNamespace

import pytest

import stridewise as sw
from stridewise.backends.cpu import matrix_unit
from stridewise.backends.cpu.compiler import translate
from stridewise.backends.cpu.device import CPU
from stridewise.backends.cpu.render import render_kernel
from stridewise.backends.cpu.targets import make_target
from stridewise.ir.dots import BFLOAT16_PAIRS
from stridewise.ops.quantization import codes_of
from tests.checked import checked_build
from tests.kernels import families
from tests.kernels.families import FAMILIES

X86 = "x86_64-unknown-linux-gnu"
AVX2 = dict.fromkeys(["sse2", "avx", "avx2", "fma", "f16c"], True)
AVX512 = ["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"]
_INNER_LOOP = r"^(\.LBB\w+):\n((?:\t.*\n)*?)\t(?:j\w+|b\.\w+)\t\1\n"
_SPILL = r"mm\d.*%rsp|%rsp.*mm\d|\bq\d+, \[sp"

# Each target, and a pattern for its vector registers.
FOREIGN = {
    "aarch64": (make_target("aarch64-unknown-linux-gnu", "generic", {"neon": True}), r"\bv\d+\."),
    "avx512": (make_target(X86, "skylake-avx512", AVX2 | dict.fromkeys(AVX512, True)), "%zmm"),
}


def kernels_of(plan):
    for memory in plan.memory:
        if hasattr(memory, "recipe"):
            yield from kernels_of(memory.recipe)
    yield from (launch.kernel for launch in plan.launches)


@pytest.fixture
def assemble(kernels, rng, monkeypatch):
    """A function that plans a family for a target, runs nothing, and returns the assembly."""

    def assemble(family, target):
        specs = set()

        def load(plan):
            specs.update(kernels_of(plan))
            return SimpleNamespace(run=lambda *arguments: None)

        monkeypatch.setattr(type(CPU), "target", target)
        monkeypatch.setattr(CPU, "load", load)
        list(family(rng))
        sources = [render_kernel(spec.build(target)) for spec in specs]
        return "\n".join(translate(source, target, assembly=True).decode() for source in sources)

    return assemble


@pytest.mark.parametrize("processor", FOREIGN)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_compiles_to_vector_code_with_no_helper_routines(assemble, family, processor):
    target, registers = FOREIGN[processor]
    assembly = assemble(family, target)
    assert re.search(registers, assembly)
    # Helpers such as __truncdfhf2 belong to a C compiler's runtime, which the process may lack.
    assert not re.findall(r"\b__[a-z]+\d?\b", assembly)


@pytest.mark.parametrize("family", [families.matmul, families.conv])
def test_the_microkernel_spills_nothing_with_16_registers(assemble, family):
    assembly = assemble(family, make_target(X86, "haswell", AVX2))
    loops = re.findall(_INNER_LOOP, assembly, re.MULTILINE)
    microkernels = [body for _, body in loops if "prefetch" in body and "vfmadd" in body]
    assert max(body.count("vfmadd") for body in microkernels) == 12
    assert not [body for body in microkernels if re.search(r"ymm.*%rsp|%rsp.*ymm", body)]


ARM, WIDE = "aarch64-unknown-linux-gnu", AVX2 | dict.fromkeys(AVX512, True)
# Each target, its instruction, and how many of that a step of the largest tile has.
DOTS = {
    "znver5": (make_target(X86, "znver5", WIDE | {"avx512vnni": True}), r"vpdpbusd\t.*zmm", 24),
    "icelake": (
        make_target(X86, "icelake-server", WIDE | {"avx512vnni": True}),
        r"vpdpbusd\t.*zmm",
        24,
    ),
    "alderlake": (make_target(X86, "alderlake", AVX2 | {"avxvnni": True}), r"vpdpbusd\t.*ymm", 12),
    "skylake-avx512": (make_target(X86, "skylake-avx512", WIDE), r"vpmaddwd\t.*zmm", 24),
    "haswell": (make_target(X86, "haswell", AVX2), r"vpmaddwd\t.*ymm", 12),
    "sse2": (make_target(X86, "x86-64", {"sse2": True}), r"\bpmaddwd", 12),
    "dotprod": (make_target(ARM, "neoverse-n1", {"neon": True, "dotprod": True}), "sdot", 24),
    "neon": (make_target(ARM, "generic", {"neon": True}), "smlal", 24),
}


@pytest.mark.parametrize("processor", DOTS)
def test_8_bit_products_use_the_processors_instruction_and_spill_nothing(assemble, processor):
    def family(rng):
        a, b = sw.ones((96, 256), dtype=sw.uint8), sw.ones((256, 64), dtype=sw.int8)
        yield sw.matmul(a, b, dtype=sw.int32)

    target, instruction, count = DOTS[processor]
    loops = re.findall(_INNER_LOOP, assemble(family, target), re.MULTILINE)
    (microkernel,) = (body for _, body in loops if re.search(instruction, body))
    assert len(re.findall(instruction, microkernel)) == count
    assert not re.search(_SPILL, microkernel)


AMX = dict.fromkeys(["avx512vnni", "avx512bf16", "amx-tile", "amx-int8", "amx-bf16"], True)


@pytest.mark.parametrize(
    ("target", "instruction", "count"),
    [
        (make_target(X86, "znver5", WIDE | {"avx512bf16": True}), r"vdpbf16ps\t.*zmm", 24),
        (make_target(ARM, "neoverse-v1", {"neon": True, "bf16": True}), "bfdot", 24),
        (make_target(X86, "sapphirerapids", WIDE | AMX), "tdpbf16ps", 4),
    ],
    ids=lambda x: getattr(x, "cpu", ""),
)
def test_bfloat16_products_use_the_processors_instruction(assemble, target, instruction, count):
    def family(rng):
        yield sw.ones((96, 256), dtype=sw.bfloat16) @ sw.ones((256, 64), dtype=sw.bfloat16)

    assembly = assemble(family, target)
    assert len(re.findall(instruction, assembly)) == count
    for _, body in re.findall(_INNER_LOOP, assembly, re.MULTILINE):
        assert not (re.search(instruction, body) and re.search(_SPILL, body))


def test_intels_vectors_are_left_to_multiply_bfloat16_as_float32():
    assert BFLOAT16_PAIRS not in make_target(X86, "cooperlake", WIDE | {"avx512bf16": True}).dots


def test_a_matrix_unit_that_the_system_refuses_is_left_out(monkeypatch):
    monkeypatch.setattr(matrix_unit, "_is_granted", lambda: False)
    target = make_target(X86, "sapphirerapids", matrix_unit.usable(WIDE | AMX))
    assert not target.matrix_dots
    assert "+amx" not in target.features


@pytest.mark.parametrize("processor", ["znver5", "haswell"])
def test_requantising_packs_whole_vectors(assemble, processor):
    @sw.compile
    def layer(a, b, scale, zero):
        return codes_of(sw.matmul(a, b, dtype=sw.int32) * scale, zero, sw.uint8)

    def family(rng):
        a, b = sw.ones((96, 256), dtype=sw.uint8), sw.ones((256, 64), dtype=sw.int8)
        yield layer(a, b, sw.ones((64,)), sw.ones((), dtype=sw.uint8))

    assembly = assemble(family, DOTS[processor][0])
    assert re.search(r"vpaddsw\t.*[yz]mm", assembly)
    assert not re.search(r"vround|vrndscale", assembly)


def test_tiles_and_windows_spill_nothing_with_32_registers(assemble):
    def narrow_groups(rng):
        x, weight = sw.zeros((1, 64, 16, 16), layout="NHWC"), sw.zeros((64, 4, 3, 3))
        yield sw.nn.functional.conv2d(x, weight, padding=1, groups=16)

    for family in (families.matmul, narrow_groups):
        assembly = assemble(family, FOREIGN["avx512"][0])
        loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1\n", assembly, re.MULTILINE)
        fullest = [body for _, body in loops if len(re.findall(r"vfmadd.*zmm", body)) == 24]
        assert fullest
        assert not [body for body in fullest if re.search(r"zmm.*%rsp|%rsp.*zmm", body)]


@pytest.mark.parametrize(
    "masked", [AVX512[:1], AVX512], ids=["the foundation alone", "every extension"]
)
@pytest.mark.parametrize("family", [families.casts, families.depthwise])
def test_masking_avx512_under_the_same_cpu_name_leaves_none_of_it(assemble, family, masked):
    features = AVX2 | {name: name not in masked for name in AVX512}
    assembly = assemble(family, make_target(X86, "skylake-avx512", features))
    assert "%ymm" in assembly
    assert not re.findall(r"%zmm\d+|%k[0-7]|%[xy]mm(?:1[6-9]|[23]\d)", assembly)


@pytest.mark.parametrize("schedule", ["avx512", "neon"])
@pytest.mark.parametrize("family", FAMILIES)
def test_schedules_for_32_registers_are_right_and_in_bounds(kernels, rng, family, schedule):
    with checked_build(schedule):
        for result, check in family(rng):
            check(result)
