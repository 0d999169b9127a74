// WGSL's types, and those of its operations that C++ lacks or leaves undefined. NVRTC has no headers.
#define INLINE __device__ __forceinline__

typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

// The alignment is WGSL's, and makes a vector one access.
template <class T, int N> struct alignas(sizeof(T) * (N == 3 ? 4 : N)) vec { T at[N]; };
template <class T, int N> struct array { T at[N]; };
template <class T> struct buffer { T *at; u32 last; };

#ifndef UNGUARDED
INLINE u32 bounded(u32 index, u32 last) { return min(index, last); }
template <class T> INLINE T atomic_load(T &cell) { return *(volatile T *)&cell; }
template <class T> INLINE void atomic_store(T &cell, T value) { *(volatile T *)&cell = value; }
#else
// For compute-sanitizer. Just past a binding lies the next chunk of the same allocation, where a stray access would
// go unnoticed, so it is sent far from any memory, global or shared.
INLINE u64 bounded(u32 index, u32 last) { return index <= last ? index : index + 0x10000100000ull; }
// The race checker takes volatile accesses for plain ones.
template <class T> INLINE T atomic_load(T &cell) { return atomicOr(&cell, T(0)); }
template <class T> INLINE void atomic_store(T &cell, T value) { atomicExch(&cell, value); }
#endif

// Lets the next kernel be set up while this one runs, then waits until all that the previous one wrote can be seen.
INLINE void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}

template <class To, class From> INLINE To bitcast(From from) {
    union { From from; To to; } bits = {from};
    return bits.to;
}

// Unlike `?:`, this evaluates both values, and so never branches.
template <class T> INLINE T choose(bool condition, T accept, T reject) { return condition ? accept : reject; }

// Where the quotient of integers does not exist, WGSL divides by 1.
template <class T> INLINE T divisor(T a, T b) {
    const bool overflows = T(-1) < T(1) && b == T(-1) && a == T(1ull << (8 * sizeof(T) - 1));
    return b == T(0) || overflows ? T(1) : b;
}
template <class T> INLINE T quotient(T a, T b) { return a / divisor(a, b); }
template <class T> INLINE T modulo(T a, T b) { return a % divisor(a, b); }

// Built-in functions, under naga's names and as accurate as WGSL asks.
INLINE i32 Abs(i32 x) { return x < 0 ? i32(0u - u32(x)) : x; }
INLINE f32 Abs(f32 x) { return fabsf(x); }
INLINE f64 Abs(f64 x) { return fabs(x); }
template <class T> INLINE T Min(T a, T b) { return min(a, b); }
template <class T> INLINE T Max(T a, T b) { return max(a, b); }
template <class T> INLINE T Clamp(T x, T low, T high) { return min(max(x, low), high); }
template <class T> INLINE T Floor(T x) { return floor(x); }
template <class T> INLINE T Round(T x) { return rint(x); }
template <class T> INLINE T Sqrt(T x) { return sqrt(x); }
template <class T> INLINE T Fma(T a, T b, T c) { return fma(a, b, c); }
INLINE f32 Exp(f32 x) {
#ifdef __CUDA_ARCH__
    // `__expf` takes three more instructions to keep a subnormal result.
    f32 power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.442695041f));
    return power;
#else
    // The check of fast-math compiles kernels for a CPU.
    return __expf(x);
#endif
}
INLINE f32 Log(f32 x) { return __logf(x); }
INLINE u32 CountLeadingZeros(u32 x) { return __clz(x); }
INLINE u32 CountTrailingZeros(u32 x) { return __clz(__brev(x)); }
INLINE u32 CountOneBits(u32 x) { return __popc(x); }

INLINE f32 from_half(unsigned short bits) {
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
INLINE vec<f32, 2> Unpack2x16float(u32 bits) { return {from_half(bits), from_half(bits >> 16)}; }
INLINE u32 Pack2x16float(vec<f32, 2> x) {
    u32 bits;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(x.at[0]), "f"(x.at[1]));
#else
    asm("{ .reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
        : "=r"(bits) : "f"(x.at[0]), "f"(x.at[1]));
#endif
    return bits;
}
