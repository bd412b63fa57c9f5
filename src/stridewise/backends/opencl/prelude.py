"""OpenCL's spelling of what the C renderer writes."""

_TYPES = {
    "i8": "char",
    "i16": "short",
    "i32": "int",
    "i64": "long",
    "f32": "float",
    "u8": "uchar",
    "u16": "ushort",
    "u32": "uint",
    "u64": "ulong",
}

_MACROS = """
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#define KERNEL(size) __kernel __attribute__((reqd_work_group_size(size, 1, 1))) void
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local __attribute__((aligned(16)))
#define VECTOR(T, ...) (T)(__VA_ARGS__)
#define PINNED(p) (p)
#define GLOBAL_ID ((i64)get_global_id(0))
#define GLOBAL_SIZE ((i64)get_global_size(0))
#define GROUP_ID ((i64)get_group_id(0))
#define GROUP_COUNT ((i64)get_num_groups(0))
#define LOCAL_ID ((i64)get_local_id(0))
// On a CPU, unrolling would gain little and take seconds to compile.
#if defined(__x86_64__) || defined(__aarch64__)
#define UNROLL
#else
#define UNROLL _Pragma("unroll")
#endif
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define SWAP32(p, old, new) atomic_cmpxchg((GLOBAL u32*)(p), old, new)
#define SWAP64(p, old, new) atom_cmpxchg((GLOBAL u64*)(p), old, new)
#define ATOMIC_ADD(T, p, x) ADD_##T((GLOBAL T*)(p), x)
#define ADD_u32 atomic_add
#define ADD_u64 atom_add
#define ATOMIC_MAX(T, p, x) atomic_max((GLOBAL T*)(p), x)
#define LOAD4(T, p, a, b, c, d) \\
    { T##x4 v = vload4(0, (GLOBAL T*)(p)); a = v.x; b = v.y; c = v.z; d = v.w; }
#define STORE4(T, p, a, b, c, d) vstore4((T##x4)(a, b, c, d), 0, (GLOBAL T*)(p))
#define f32_from_bits as_float
#define bits_of_f32 as_uint
#define f64_from_bits as_double
#define bits_of_f64 as_ulong
"""


def prelude(has_float64: bool) -> str:
    """Return the text that goes before each kernel."""
    types = _TYPES | ({"f64": "double"} if has_float64 else {})
    names = [
        f"typedef {theirs} {ours}; typedef {theirs}2 {ours}x2; typedef {theirs}4 {ours}x4;"
        for ours, theirs in types.items()
    ]
    return "\n".join(
        [*["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] * has_float64, *names, _MACROS]
    )
