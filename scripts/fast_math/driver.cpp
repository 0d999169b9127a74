// Stands in for CUDA's driver and NVRTC, so that the kernels meet a compiler that takes every liberty of fast-math, as
// Metal's may. Clang compiles them for this CPU, and each call has finished when it returns.
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fstream>
#include <string>

using std::string;

extern "C" {
#define IGNORED(name) int name() { return 0; }
#define GIVES(name, value) int name(decltype(value) *result) { *result = value; return 0; }
IGNORED(cuInit) IGNORED(cuCtxPushCurrent_v2) IGNORED(cuDevicePrimaryCtxRelease_v2) IGNORED(cuModuleUnload)
IGNORED(cuStreamSynchronize) IGNORED(cuStreamDestroy_v2)
IGNORED(cuEventRecord) IGNORED(cuEventQuery) IGNORED(cuEventSynchronize) IGNORED(cuEventDestroy_v2)
GIVES(cuDriverGetVersion, 13000) GIVES(cuDeviceGet, 0) GIVES(cuCtxGetDevice, 0) GIVES(cuDeviceGetName, '\0')
GIVES(cuDevicePrimaryCtxRetain, 8l) GIVES(cuCtxPopCurrent_v2, 8l) GIVES(cuStreamCreate, 8l) GIVES(cuEventCreate, 8l)
// Every attribute is 1, so the compute capability is 1.1.
GIVES(cuDeviceGetAttribute, 1) GIVES(nvrtcGetNumSupportedArchs, 1) GIVES(nvrtcGetSupportedArchs, 11)

int cuStreamIsCapturing(void *, int *status) { return *status = 0; }
int cuMemAlloc_v2(void **memory, size_t bytes) { return posix_memalign(memory, 256, bytes) ? 2 : 0; }
int cuMemHostAlloc(void **memory, size_t bytes) { return cuMemAlloc_v2(memory, bytes); }
int cuMemFree_v2(void *memory) { return free(memory), 0; }
int cuMemFreeHost(void *memory) { return free(memory), 0; }
int cuMemcpyAsync(void *to, const void *from, size_t bytes) { return memcpy(to, from, bytes), 0; }
int cuMemsetD8Async(void *to, unsigned char value, size_t bytes) { return memset(to, value, bytes), 0; }
int cuStreamWriteValue32_v2(void *, unsigned *to, unsigned value) { return *to = value, 0; }
int cuLaunchHostFunc(void *, void function(void *), void *argument) { return function(argument), 0; }

// A program's machine code is the path of its library.
int nvrtcCreateProgram(string **path, const char *source) {
    *path = new string(string(getenv("KERNELS")) + "/" + std::to_string(std::hash<string>()(source)));
    const char *name = strchr(strstr(source, "__launch_bounds__"), ')') + 1;
    std::ofstream(**path + ".cpp") << source << "void invoke() { call(" << string(name, strchr(name, '(')) << "); }";
    return 0;
}
int nvrtcCompileProgram(string *path) {
    if (system(("test -e '" + *path + "' || $COMPILE '" + *path + ".cpp' -o '" + *path + "'").c_str())) abort();
    return 0;
}
int nvrtcGetCUBINSize(string *path, size_t *size) { return *size = path->size() + 1, 0; }
int nvrtcGetCUBIN(string *path, char *image) { return strcpy(image, path->c_str()), 0; }
int nvrtcDestroyProgram(string **path) { return delete *path, 0; }

int cuModuleLoadData(void **module, const char *path) { return !(*module = dlopen(path, RTLD_NOW)); }
int cuModuleGetFunction(void **kernel, void *module) { return !(*kernel = dlsym(module, "launch")); }
int cuLaunchKernelEx(unsigned *sizes, void kernel(unsigned *, void **), void **arguments) { return kernel(sizes, arguments), 0; }
}
