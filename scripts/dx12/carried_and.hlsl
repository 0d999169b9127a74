// FXC 10.0.22621 compiles this for cs_5_1 without a message, to a shader that does nothing.
// It is right with `&&`, with the operands of `&` swapped, or if `valid` does not start as a constant.
// src/kernel/tests/rules.rs keeps such loops out of our shaders.

cbuffer Parameters { uint count, limit; }
ByteAddressBuffer indices;
RWByteAddressBuffer status;

[numthreads(1, 1, 1)]
void main()
{
    bool valid = true;
    for (uint at = 0; at < count; at++) {
        valid = valid & (indices.Load(4 * at) < limit);
    }
    if (!valid) status.Store(0, 1);
}
