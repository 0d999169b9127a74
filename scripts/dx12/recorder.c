// A d3dcompiler_47.dll that hands each shader to Microsoft's FXC, and keeps what went in and came out for audit.py.
//
// The folder $FXC_RECORDS gets, under the hash of each source, its HLSL, its bytecode and a listing. A source that is
// there already is not compiled again. The file $FXC_LOG gets the hash of each call.

#define COBJMACROS
#include <d3dcompiler.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define FXC(function) ((typeof(function) *)GetProcAddress(LoadLibraryA("D3DCompiler_47_cor3.dll"), #function))

static SRWLOCK files = SRWLOCK_INIT;

static uint64_t fnv1a(const unsigned char *bytes, size_t len, uint64_t hash) {
    for (size_t at = 0; at < len; at++) hash = (hash ^ bytes[at]) * 0x100000001b3;
    return hash;
}

// Unlike the time on the clock, this does not depend on what else the machine is doing.
static double thread_seconds(void) {
    uint64_t created, ended, kernel, user;
    GetThreadTimes(GetCurrentThread(), (FILETIME *)&created, (FILETIME *)&ended, (FILETIME *)&kernel, (FILETIME *)&user);
    return (kernel + user) * 1e-7;
}

static void record_path(wchar_t path[MAX_PATH], uint64_t hash, const wchar_t *extension) {
    swprintf(path, MAX_PATH, L"%ls/%016llx.%ls", _wgetenv(L"FXC_RECORDS"), hash, extension);
}

// A record appears whole or not at all, since other threads and processes may be looking for it.
static void record(uint64_t hash, const wchar_t *extension, const void *bytes, size_t len) {
    wchar_t path[MAX_PATH], draft[MAX_PATH];
    record_path(path, hash, extension);
    record_path(draft, GetCurrentThreadId(), L"draft");
    FILE *file = _wfopen(draft, L"wb");
    if (!file || fwrite(bytes, 1, len, file) != len || fclose(file)) abort();
    MoveFileExW(draft, path, MOVEFILE_REPLACE_EXISTING);
}

static void record_output(uint64_t hash, ID3DBlob *code, double seconds) {
    const void *bytes = ID3D10Blob_GetBufferPointer(code);
    size_t len = ID3D10Blob_GetBufferSize(code);
    char comment[64];
    snprintf(comment, sizeof comment, "// seconds: %.2f\n", seconds);
    ID3DBlob *listing;
    if (FAILED(FXC(D3DDisassemble)(bytes, len, 0, comment, &listing))) abort();
    record(hash, L"asm", ID3D10Blob_GetBufferPointer(listing), ID3D10Blob_GetBufferSize(listing) - 1);
    ID3D10Blob_Release(listing);
    record(hash, L"dxbc", bytes, len);
}

static void log_call(uint64_t hash) {
    AcquireSRWLockExclusive(&files);
    FILE *log = fopen(getenv("FXC_LOG"), "ab");
    if (!log || fprintf(log, "%016llx\n", hash) < 0 || fclose(log)) abort();
    ReleaseSRWLockExclusive(&files);
}

__declspec(dllexport) HRESULT WINAPI D3DCompile(const void *source, SIZE_T len, const char *name,
                                                const D3D_SHADER_MACRO *macros, ID3DInclude *include, const char *entry,
                                                const char *target, UINT flags, UINT effect_flags, ID3DBlob **code,
                                                ID3DBlob **messages) {
    uint64_t hash = fnv1a(source, len, 0xcbf29ce484222325 ^ flags);
    wchar_t path[MAX_PATH];
    record_path(path, hash, L"dxbc");
    if (FAILED(FXC(D3DReadFileToBlob)(path, code))) {
        record(hash, L"hlsl", source, len);
        double start = thread_seconds();
        HRESULT result =
            FXC(D3DCompile)(source, len, name, macros, include, entry, target, flags, effect_flags, code, messages);
        if (FAILED(result)) return result;
        record_output(hash, *code, thread_seconds() - start);
    }
    log_call(hash);
    return S_OK;
}
