// What a lowered kernel takes from CUDA, for driver.cpp. The invocations of a workgroup take turns between barriers.
#include <ucontext.h>

#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __shared__ static
#define __global__
#define __launch_bounds__(...)
#define asm(...) __builtin_trap()

#define BUILT_IN(name, ...) template <class... T> static auto name(T... x) { return __VA_ARGS__(x...); }
BUILT_IN(min, __builtin_elementwise_min) BUILT_IN(max, __builtin_elementwise_max) BUILT_IN(fma, __builtin_elementwise_fma)
BUILT_IN(fabs, __builtin_fabs) BUILT_IN(fabsf, __builtin_fabsf) BUILT_IN(sqrt, __builtin_elementwise_sqrt)
BUILT_IN(__expf, __builtin_expf) BUILT_IN(__logf, __builtin_logf)
BUILT_IN(__brev, __builtin_bitreverse32) BUILT_IN(__popc, __builtin_popcount)
BUILT_IN(floor, __builtin_elementwise_floor)
BUILT_IN(rint, __builtin_elementwise_rint) BUILT_IN(__float2int_rz, int) BUILT_IN(__float2uint_rz, unsigned)
static unsigned __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }

#define ATOMIC(name, value) template <class T> static T name(T *cell, T x) { auto old = *cell; *cell = value; return old; }
ATOMIC(atomicAdd, old + x) ATOMIC(atomicAnd, old & x) ATOMIC(atomicOr, old | x) ATOMIC(atomicMax, max(old, x))
ATOMIC(atomicExch, x)

static struct { unsigned x, y, z; } blockIdx, threadIdx;
static struct { ucontext_t context; char stack[1 << 16]; } invocations[256];
static ucontext_t scheduler;
static bool waiting, has_barriers;
static void **arguments;

static void __syncthreads() {
    waiting = has_barriers = true;
    swapcontext(&invocations[threadIdx.x].context, &scheduler);
}

template <class T, T... at> struct Numbers {
    template <class... A> static void call(void kernel(A...)) { kernel(*(A *)arguments[at]...); }
};
template <class... A> static void call(void kernel(A...)) { __make_integer_seq<Numbers, int, sizeof...(A)>::call(kernel); }
static void invoke();

static void run_workgroup(unsigned threads) {
    has_barriers = waiting = false;
    for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) {
        if (threadIdx.x > 0 && !has_barriers) { invoke(); continue; }
        auto &[context, stack] = invocations[threadIdx.x];
        getcontext(&context);
        context.uc_stack = {stack, 0, sizeof stack};
        context.uc_link = &scheduler;
        makecontext(&context, invoke, 0);
        swapcontext(&scheduler, &context);
    }
    while (waiting) {
        waiting = false;
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) swapcontext(&scheduler, &invocations[threadIdx.x].context);
    }
}

// The grid, then the size of a workgroup. Subnormals are flushed, as on Apple's GPUs.
extern "C" void launch(const unsigned *sizes, void **given) {
    const unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8040);
    arguments = given;
    for (blockIdx.y = 0; blockIdx.y < sizes[1]; blockIdx.y++) {
        for (blockIdx.x = 0; blockIdx.x < sizes[0]; blockIdx.x++) run_workgroup(sizes[3]);
    }
    __builtin_ia32_ldmxcsr(mode);
}
