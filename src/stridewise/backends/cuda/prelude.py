"""CUDA's spelling of what the C renderer writes. It needs no header."""

PRELUDE = """
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64; typedef float f32; typedef double f64;
#define KERNEL(size) extern "C" __global__ void __launch_bounds__(size)
#define GLOBAL
#define LOCAL
#define SHARED alignas(16) __shared__
#define VECTOR(T, ...) T{__VA_ARGS__}
#define GLOBAL_ID ((i64)blockIdx.x * blockDim.x + threadIdx.x)
#define GLOBAL_SIZE ((i64)gridDim.x * blockDim.x)
#define GROUP_ID ((i64)blockIdx.x)
#define GROUP_COUNT ((i64)gridDim.x)
#define LOCAL_ID ((i64)threadIdx.x)
#define UNROLL _Pragma("unroll")
#define BARRIER __syncthreads()
#define SWAP32(p, old, new) atomicCAS((u32*)(p), (u32)(old), (u32)(new))
#define SWAP64(p, old, new) atomicCAS((u64*)(p), (u64)(old), (u64)(new))
#define ATOMIC_ADD(T, p, x) atomicAdd((T*)(p), x)
#define ATOMIC_MAX(T, p, x) atomicMax((T*)(p), x)
#define f32_from_bits(x) __int_as_float((i32)(x))
#define bits_of_f32(x) __float_as_int(x)
#define f64_from_bits(x) __longlong_as_double((i64)(x))
#define bits_of_f64(x) __double_as_longlong(x)

// The compiler cannot see through this, so it does not work an address out again at each use.
__device__ inline u8* PINNED(u8* p) {
#ifdef __CUDA_ARCH__
    asm("" : "+l"(p));
    __builtin_assume(__isGlobal(p));
#endif
    return p;
}

template <class T> struct alignas(2 * sizeof(T)) Two { T x, y; };
template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Four { T x, y, z, w; };
#define VECTORS(T) typedef Two<T> T##x2; typedef Four<T> T##x4;
VECTORS(i8) VECTORS(i16) VECTORS(i32) VECTORS(i64) VECTORS(f32)
VECTORS(u8) VECTORS(u16) VECTORS(u32) VECTORS(u64) VECTORS(f64)

// A wide access must be aligned to its width, which a view need not be. The compiler would merge
// the ends of the two branches, and so break the wide access up.
#define KEEP_APART asm volatile("" ::: "memory")
template <class T> __device__ inline void load4(const u8* p, T& a, T& b, T& c, T& d) {
    if ((u64)p % alignof(Four<T>) == 0) {
        Four<T> v = *(const Four<T>*)p; a = v.x; b = v.y; c = v.z; d = v.w;
    } else {
        const T* q = (const T*)p; a = q[0]; b = q[1]; c = q[2]; d = q[3];
        KEEP_APART;
    }
}
template <class T> __device__ inline void store4(u8* p, T a, T b, T c, T d) {
    if ((u64)p % alignof(Four<T>) == 0) {
        *(Four<T>*)p = Four<T>{a, b, c, d};
    } else {
        T* q = (T*)p; q[0] = a; q[1] = b; q[2] = c; q[3] = d;
        KEEP_APART;
    }
}
#define LOAD4(T, ...) load4<T>(__VA_ARGS__)
#define STORE4(T, ...) store4<T>(__VA_ARGS__)
"""
