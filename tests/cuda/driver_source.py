"""The C++ of a stand-in for libcuda.so.1, and of what lets g++ build a CUDA kernel for it.

The stand-in is as unforgiving as the driver's rules allow. A stream runs only as far as something
waits for it, fresh memory holds NaN, and the host cannot read a device's address.
"""

DRIVER = r"""
#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>
#include <dlfcn.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

typedef unsigned long long u64;
enum { OK, BAD_VALUE, NO_MEMORY, NOT_INITIALIZED, BAD_DEVICE = 101, BAD_CONTEXT = 201,
       NO_BINARY = 209, BAD_HANDLE = 400, NOT_FOUND = 500, NOT_READY = 600, BAD_ADDRESS = 700 };
const u64 ON_DEVICE = 1ULL << 52, GUARD = 256, THREADS = 256, STACK = 1 << 17;

struct Context;
struct Stream { Context* context; std::deque<std::function<void()>> queue; u64 queued, done; };
struct Context { int index; u64 used; Stream legacy, per_thread; };
struct Event { Context* context; Stream* stream; u64 position; };
struct Memory { u64 size; Context* context; };
struct Place { unsigned thread, block, blocks; void (*barrier)(); };
typedef void (*Entry)(Place*, u64*);
struct Kernel { std::string cubin, name, kinds; Entry entry; bool barriers; u64 capability; };
struct Function { Kernel* kernel; Context* context; };
struct Shape { unsigned grid[3], block[3], shared; };
struct NodeParameters { Function* f; Shape shape; u64** parameters; void **extra, *kern, *ctx; };
struct Launch { Function* f; unsigned blocks; std::vector<u64> arguments; };
struct Node { Launch launch; std::vector<Node*> dependencies; };
struct Graph { std::vector<Node*> nodes; };
struct Executable { Graph* original; std::vector<Node*> order; std::map<Node*, Launch> launches;
                    Event last; };

static std::recursive_mutex mutex;
static Context contexts[2];
static thread_local std::vector<Context*> stack;
static std::set<Stream*> streams;
static std::set<Event*> events;
static std::set<Graph*> graphs;
static std::set<Executable*> executables;
static std::map<u64, Memory> memory, pinned;
static std::deque<Kernel> kernels;
static pid_t initialized_in;
static int fault;

extern "C" {
u64 version = 13000, limit = 1 << 30, retained, pending, largest_pinned, live_events;
u64 capability = 90;  // of device 1; device 0 has 75
u64 launches, uploads, graph_launches, node_updates, live_graphs;
}

#define API extern "C" int
#define READY std::lock_guard<std::recursive_mutex> held(mutex); \
    if (initialized_in != getpid()) return NOT_INITIALIZED
#define CURRENT READY; if (fault) return fault; if (stack.empty()) return BAD_CONTEXT; \
    Context* context = stack.back()
#define STREAM(s) if ((u64)s <= 2) s = (u64)s == 2 ? &context->per_thread : &context->legacy; \
    if (!streams.count(s)) return BAD_HANDLE

static void fail(const char* why) { fprintf(stderr, "stand-in: %s\n", why); fault = BAD_ADDRESS; }
static u64 capability_of(int device) { return device ? capability : 75; }
static char* host(u64 address) { return (char*)(address - ON_DEVICE); }

static Memory* find(std::map<u64, Memory>& table, u64 address, u64 size) {
    auto at = table.upper_bound(address);
    if (at == table.begin()) return 0;
    --at;
    return address + size <= at->first + at->second.size ? &at->second : 0;
}

static int enqueue(Stream* s, std::function<void()> work) {
    s->queue.push_back(work), s->queued++, pending++;
    return OK;
}

static int run_to(Stream* s, u64 position) {
    while (s->done < position) {
        auto work = s->queue.front();
        s->queue.pop_front();
        if (!fault) work();
        s->done++, pending--;
    }
    return fault;
}

// A block's threads are fibers, which take turns from one barrier to the next.
static struct { jmp_buf resume; bool finished; } fibers[THREADS];
static jmp_buf scheduler;
static Place place;
static Entry entry;
static u64* words;

static void barrier() { if (!_setjmp(fibers[place.thread].resume)) _longjmp(scheduler, 1); }
static void fiber() {
    for (;;) barrier(), entry(&place, words), fibers[place.thread].finished = true;
}
static void resume() { if (!_setjmp(scheduler)) _longjmp(fibers[place.thread].resume, 1); }
static void start() {
    ucontext_t fresh;
    getcontext(&fresh);
    fresh.uc_stack.ss_sp = malloc(STACK), fresh.uc_stack.ss_size = STACK;
    makecontext(&fresh, fiber, 0);
    if (!_setjmp(scheduler)) setcontext(&fresh);
}

static void run_block(bool barriers) {
    if (!barriers) {
        for (place.thread = 0; place.thread < THREADS; place.thread++) entry(&place, words);
        return;
    }
    for (auto& each : fibers) each.finished = false;
    for (unsigned finished = 0; !finished;) {
        for (place.thread = 0; place.thread < THREADS; place.thread++)
            resume(), finished += fibers[place.thread].finished;
        if (finished % THREADS) fail("only some threads reached a barrier"), _exit(1);
    }
}

static void run_kernel(Function f, std::vector<u64> arguments, unsigned blocks) {
    std::vector<char*> guards;
    for (size_t i = 0; i < arguments.size(); i++) {
        if (f.kernel->kinds[i] != 'p') continue;
        Memory* found = find(memory, arguments[i], 1);
        if (!found || found->context != f.context) return fail("a kernel has a stray pointer");
        u64 first = (--memory.upper_bound(arguments[i]))->first;
        guards.push_back(host(first) - GUARD), guards.push_back(host(first) + found->size);
        arguments[i] -= ON_DEVICE;
    }
    entry = f.kernel->entry, words = arguments.data(), place = {0, 0, blocks, barrier};
    for (; place.block < blocks; place.block++) run_block(f.kernel->barriers);
    for (char* guard : guards)
        for (u64 i = 0; i < GUARD; i++)
            if (guard[i] != (char)0xFF) return fail("a kernel wrote outside its memory");
}

extern "C" void add_kernel(char* cubin, u64 size, char* name, char* kinds, Entry entry,
                           int barriers, unsigned capability) {
    std::lock_guard<std::recursive_mutex> held(mutex);
    kernels.push_back({std::string(cubin, size), name, kinds, entry, barriers != 0, capability});
}
extern "C" u64 used(int device) { return contexts[device].used; }
extern "C" u64 depth() { return stack.size(); }

API cuGetProcAddress_v2(const char* name, void** function, int, u64, int* status) {
    static void* self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    *function = dlsym(self, name);
    if (status) *status = !*function;
    return *function ? OK : NOT_FOUND;
}
API cuInit(unsigned flags) {
    std::lock_guard<std::recursive_mutex> held(mutex);
    if (flags) return BAD_VALUE;
    if (initialized_in) return initialized_in == getpid() ? OK : NOT_INITIALIZED;
    initialized_in = getpid();
    for (Context& c : contexts) {
        c.index = &c - contexts;
        for (Stream* s : {&c.legacy, &c.per_thread}) s->context = &c, streams.insert(s);
    }
    for (place.thread = 0; place.thread < THREADS; place.thread++) start();
    return OK;
}
API cuGetExportTable(void** out, void*) { *out = 0; return NOT_FOUND; }  // NVRTC asks
API cuDriverGetVersion(int* out) { *out = version; return OK; }
API cuDeviceGetCount(int* out) { READY; *out = 2; return OK; }
API cuDeviceGet(int* out, unsigned i) { READY; *out = i; return i < 2 ? OK : BAD_DEVICE; }
API cuDeviceTotalMem(size_t* out, int) { READY; *out = limit; return OK; }
API cuDeviceGetAttribute(int* out, int attribute, int device) {
    READY;
    if (attribute != 75 && attribute != 76) return BAD_VALUE;
    *out = attribute == 75 ? capability_of(device) / 10 : capability_of(device) % 10;
    return OK;
}
API cuDevicePrimaryCtxRetain(Context** out, int device) {
    READY; *out = contexts + device; retained |= 1 << device; return OK;
}
API cuCtxPushCurrent(Context* c) {
    READY;
    if (c != contexts && c != contexts + 1) return BAD_CONTEXT;
    stack.push_back(c);
    return OK;
}
API cuCtxPopCurrent(Context** out) {
    READY;
    if (stack.empty()) return BAD_CONTEXT;
    *out = stack.back(), stack.pop_back();
    return OK;
}
API cuCtxSynchronize() {
    CURRENT;
    for (Stream* s : streams) if (s->context == context) run_to(s, s->queued);
    return fault;
}

API cuStreamCreate(Stream** out, unsigned flags) {
    CURRENT;
    if (flags != 1) return BAD_VALUE;  // streams that wait for the legacy one are not modelled
    streams.insert(*out = new Stream{context, {}, 0, 0});
    return OK;
}
API cuStreamDestroy(Stream* s) { CURRENT; STREAM(s); streams.erase(s); return OK; }
API cuStreamGetCtx(Stream* s, Context** out) { CURRENT; STREAM(s); *out = s->context; return OK; }
API cuStreamSynchronize(Stream* s) { CURRENT; STREAM(s); return run_to(s, s->queued); }
API cuStreamWaitEvent(Stream* s, Event* e, unsigned flags) {
    CURRENT; STREAM(s);
    if (!events.count(e)) return BAD_HANDLE;
    if (flags) return BAD_VALUE;
    return enqueue(s, [then = *e] { if (then.stream) run_to(then.stream, then.position); });
}
API cuEventCreate(Event** out, unsigned) {
    CURRENT; events.insert(*out = new Event{context, 0, 0}); live_events++; return OK;
}
API cuEventRecord(Event* e, Stream* s) {
    CURRENT; STREAM(s);
    if (!events.count(e) || e->context != s->context) return BAD_HANDLE;
    e->stream = s, e->position = s->queued;
    return OK;
}
API cuEventQuery(Event* e) {
    CURRENT;
    if (!events.count(e)) return BAD_HANDLE;
    return e->stream && e->stream->done < e->position ? NOT_READY : OK;
}
API cuEventSynchronize(Event* e) {
    CURRENT;
    if (!events.count(e)) return BAD_HANDLE;
    return e->stream ? run_to(e->stream, e->position) : OK;
}
API cuEventDestroy(Event* e) {
    CURRENT;
    if (!events.erase(e)) return BAD_HANDLE;
    live_events--;
    return OK;
}

API cuMemAlloc(u64* out, size_t size) {
    CURRENT;
    if (!size) return BAD_VALUE;
    if (size > limit || context->used + size > limit) return NO_MEMORY;
    void* block;
    if (posix_memalign(&block, GUARD, size + 2 * GUARD)) return NO_MEMORY;
    memset(block, 0xFF, size + 2 * GUARD);
    memory[*out = (u64)block + GUARD + ON_DEVICE] = {size, context};
    context->used += size;
    return OK;
}
API cuMemFree(u64 address) {
    CURRENT;
    if (!memory.count(address)) return fail("cuMemFree of no allocation"), BAD_VALUE;
    memory[address].context->used -= memory[address].size;
    memory.erase(address), free(host(address) - GUARD);
    return OK;
}
API cuMemHostAlloc(void** out, size_t size, unsigned) {
    CURRENT;
    pinned[(u64)(*out = malloc(size))] = {size, context};
    if (size > largest_pinned) largest_pinned = size;
    return OK;
}
API cuMemFreeHost(void* address) {
    CURRENT;
    if (!pinned.erase((u64)address)) return fail("cuMemFreeHost of no allocation"), BAD_VALUE;
    free(address);
    return OK;
}
API cuPointerGetAttribute(int* out, int attribute, u64 address) {
    READY;
    Memory* found = find(memory, address, 1);
    if (attribute != 9 || !found) return BAD_VALUE;
    *out = found->context->index;
    return OK;
}

// A copy of pinned memory is queued. With any other memory, the host waits for it.
static int copy(u64 device, char* near, size_t size, Stream* s, bool upwards) {
    CURRENT; STREAM(s);
    bool queued = find(pinned, (u64)near, 1);
    auto valid = [=] {
        return find(memory, device, size) && (!queued || find(pinned, (u64)near, size));
    };
    if (!valid()) return BAD_VALUE;
    uploads += upwards;
    enqueue(s, [=] {
        if (!valid()) return fail("memory was freed before a copy ran");
        upwards ? memcpy(host(device), near, size) : memcpy(near, host(device), size);
    });
    return queued ? OK : run_to(s, s->queued);
}
API cuMemcpyHtoDAsync(u64 to, char* from, size_t n, Stream* s) { return copy(to, from, n, s, 1); }
API cuMemcpyDtoHAsync(char* to, u64 from, size_t n, Stream* s) { return copy(from, to, n, s, 0); }
API cuMemcpyDtoDAsync(u64 to, u64 from, size_t size, Stream* s) {
    CURRENT; STREAM(s);
    return enqueue(s, [=] {
        if (!find(memory, to, size) || !find(memory, from, size)) return fail("a stray copy");
        memcpy(host(to), host(from), size);
    });
}
API cuMemsetD32Async(u64 to, unsigned value, size_t count, Stream* s) {
    CURRENT; STREAM(s);
    return enqueue(s, [=] {
        if (!find(memory, to, 4 * count)) return fail("a stray fill");
        for (size_t i = 0; i < count; i++) ((unsigned*)host(to))[i] = value;
    });
}

API cuModuleLoadData(Function** out, const char* image) {
    CURRENT;
    if (context->used == limit) return NO_MEMORY;
    for (Kernel& k : kernels) {
        size_t same = 0;
        while (same < k.cubin.size() && k.cubin[same] == image[same]) same++;
        bool is_whole = k.cubin[0] == 0x7F || !k.cubin.back();  // PTX must end in a null
        if (is_whole && same == k.cubin.size() &&
            k.capability == capability_of(context->index))
            return *out = new Function{&k, context}, OK;
    }
    return NO_BINARY;
}
API cuModuleGetFunction(Function** out, Function* module, const char* name) {
    CURRENT; *out = module; return module->kernel->name == name ? OK : NOT_FOUND;
}

// The arguments are copied during the call that is given them.
static int describe(Launch* out, const NodeParameters* p, Context* context) {
    if (!p || !p->f) return BAD_VALUE;
    if (p->f->context != context) return BAD_HANDLE;
    auto [grid, block, shared] = p->shape;
    if (!grid[0] || grid[0] >> 31 || block[0] != THREADS || shared || p->extra ||
        grid[1] * grid[2] * block[1] * block[2] != 1 || p->f->kernel->kinds.size() > 4096 / 8)
        return BAD_VALUE;
    *out = {p->f, grid[0], {}};
    for (size_t i = 0; i < p->f->kernel->kinds.size(); i++)
        out->arguments.push_back(*p->parameters[i]);
    return OK;
}
API cuLaunchKernel(Function* f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, Stream* s, u64** parameters, void** extra) {
    CURRENT; STREAM(s);
    if (s->context != context) return BAD_HANDLE;
    NodeParameters given = {f, {{gx, gy, gz}, {bx, by, bz}, shared}, parameters, extra};
    Launch launch;
    if (int error = describe(&launch, &given, context)) return error;
    launches++;
    return enqueue(s, [=] { run_kernel(*f, launch.arguments, gx); });
}

// Graphs are not safe among threads, so each call on one leaves a moment for another to collide.
static std::atomic<void*> in_use;
struct Alone {
    Alone(void* graph) {
        if (in_use.exchange(graph) == graph) fail("two threads used one graph at once");
        usleep(200);
    }
    ~Alone() { in_use = 0; }
};
API cuGraphCreate(Graph** out, unsigned flags) {
    CURRENT;
    if (flags) return BAD_VALUE;
    graphs.insert(*out = new Graph), live_graphs++;
    return OK;
}
API cuGraphAddKernelNode(Node** out, Graph* g, Node** before, size_t count, NodeParameters* p) {
    CURRENT;
    if (!graphs.count(g)) return BAD_VALUE;
    Node node = {{}, {before, before + count}};
    for (size_t i = 0; i < count; i++)
        if (std::count(g->nodes.begin(), g->nodes.end(), before[i]) != 1 ||
            std::count(before, before + count, before[i]) != 1) return BAD_VALUE;
    if (int error = describe(&node.launch, p, context)) return error;
    g->nodes.push_back(*out = new Node(node));
    return OK;
}
// Only dependencies order the nodes, so the last goes first where they allow it.
static void schedule(Executable* e, Node* node) {
    if (!e->launches.emplace(node, node->launch).second) return;
    for (Node* before : node->dependencies) schedule(e, before);
    e->order.push_back(node);
}
API cuGraphInstantiateWithFlags(Executable** out, Graph* g, u64 flags) {
    CURRENT;
    if (!graphs.count(g) || flags) return BAD_VALUE;
    if (context->used == limit) return NO_MEMORY;
    executables.insert(*out = new Executable{g}), live_graphs++;
    for (size_t i = g->nodes.size(); i--;) schedule(*out, g->nodes[i]);
    return OK;
}
API cuGraphExecKernelNodeSetParams(Executable* e, Node* node, NodeParameters* p) {
    Alone alone(e);
    CURRENT;
    if (!executables.count(e) || !graphs.count(e->original) || !e->launches.count(node))
        return BAD_VALUE;
    node_updates++;
    return describe(&e->launches[node], p, node->launch.f->context);
}
// A launch follows the graph's last, on any stream, and later updates leave it as it was.
API cuGraphLaunch(Executable* e, Stream* s) {
    Alone alone(e);
    CURRENT; STREAM(s);
    if (!executables.count(e) || s->context != context) return BAD_VALUE;
    enqueue(s, [then = *e] {
        if (then.last.stream) run_to(then.last.stream, then.last.position);
        for (Node* node : then.order) {
            const Launch& launch = then.launches.at(node);
            if (!fault) run_kernel(*launch.f, launch.arguments, launch.blocks);
        }
    });
    e->last = {context, s, s->queued}, graph_launches++;
    return OK;
}
API cuGraphExecDestroy(Executable* e) {
    CURRENT; return executables.erase(e) ? live_graphs--, OK : BAD_VALUE;
}
API cuGraphDestroy(Graph* g) { CURRENT; return graphs.erase(g) ? live_graphs--, OK : BAD_VALUE; }
"""

_UNARY = "fabs sqrt floor ceil trunc rint exp expm1 log log1p log2 log10 erf erfc sin cos tan "
_UNARY += "asin acos atan sinh cosh tanh asinh acosh atanh cbrt exp2 lgamma tgamma"
_BINARY = "copysign pow fmod atan2 hypot nextafter"

# It includes no header, because <cmath> would take longer to build than the kernel.
KERNEL_PRELUDE = (
    r"""
struct Place { unsigned thread, block, blocks; void (*barrier)(); };
struct Index { unsigned x; };
static Place* place;
#define threadIdx (Index{place->thread})
#define blockIdx (Index{place->block})
#define blockDim (Index{256})
#define gridDim (Index{place->blocks})
#define __global__
#define __device__ static
#define __shared__ static
#define __launch_bounds__(size)
#define __syncthreads() place->barrier()
#define CAST(name, To, From) \
    static inline To name(From x) { To y; __builtin_memcpy(&y, &x, sizeof x); return y; }
CAST(__int_as_float, float, int) CAST(__longlong_as_double, double, long long)
CAST(__float_as_int, int, float) CAST(__double_as_longlong, long long, double)
template <class T> T atomicCAS(T* p, T old, T next) {
    return __sync_val_compare_and_swap(p, old, next);
}
template <class T> void atomicAdd(T* p, T x) { *p += x; }  // one thread runs at a time
// For floats the hardware flushes subnormals.
static inline float flushed(float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; }
static inline void atomicAdd(float* p, float x) { *p = flushed(flushed(*p) + flushed(x)); }
template <class T> void atomicMax(T* p, T x) { if (x > *p) *p = x; }
#define UNARY(name) static inline float name(float x) { return __builtin_##name##f(x); } \
    static inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name) \
    static inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
    static inline double name(double x, double y) { return __builtin_##name(x, y); }
static inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
static inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
"""
    + "".join(f"UNARY({name})\n" for name in _UNARY.split())
    + "".join(f"BINARY({name})\n" for name in _BINARY.split())
)
