// A d3d12.dll on Linux's libvkd3d. The one inside Wine 10 is too old for DXC's shaders.

#define VKD3D_NO_WIN32_TYPES
#include <stdlib.h>

#include <d3d12.h>
#include <vkd3d/vkd3d.h>

// vkd3d's threads signal Windows events, which only a thread that Wine made may do.
struct thread_start {
    PFN_vkd3d_thread function;
    void *argument;
};

static DWORD WINAPI run_thread(void *boxed) {
    struct thread_start start = *(struct thread_start *)boxed;
    free(boxed);
    start.function(start.argument);
    return 0;
}

static void *create_thread(PFN_vkd3d_thread function, void *argument) {
    struct thread_start *start = malloc(sizeof *start);
    start->function = function;
    start->argument = argument;
    return CreateThread(NULL, 0, run_thread, start, 0, NULL);
}

static HRESULT join_thread(void *thread) {
    WaitForSingleObject(thread, INFINITE);
    return CloseHandle(thread) ? S_OK : E_FAIL;
}

static HRESULT signal_event(HANDLE event) {
    return SetEvent(event) ? S_OK : E_FAIL;
}

HRESULT WINAPI D3D12CreateDevice(IUnknown *adapter, D3D_FEATURE_LEVEL level, REFIID iid, void **device) {
    const struct vkd3d_instance_create_info instance = {
        .type = VKD3D_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pfn_signal_event = signal_event,
        .pfn_create_thread = create_thread,
        .pfn_join_thread = join_thread,
        .wchar_size = sizeof(WCHAR),
    };
    const struct vkd3d_device_create_info info = {
        .type = VKD3D_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .minimum_feature_level = level,
        .instance_create_info = &instance,
        .parent = adapter,
    };
    return vkd3d_create_device(&info, iid, device);
}

HRESULT WINAPI D3D12SerializeRootSignature(const D3D12_ROOT_SIGNATURE_DESC *description,
                                           D3D_ROOT_SIGNATURE_VERSION version, ID3DBlob **blob, ID3DBlob **errors) {
    return vkd3d_serialize_root_signature(description, version, blob, errors);
}
