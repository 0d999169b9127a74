// Gives 0. Before an atomic whose result is dropped, NVIDIA's Vulkan compiler tests whether all neighbouring invocations
// have the same address. In workgroup memory that takes longer than the atomic.
fn as_if_used(result: u32) -> u32 {
    return result & params.zero;
}
