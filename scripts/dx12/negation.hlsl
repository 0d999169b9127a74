// FXC 10.0.22621 compiles this for cs_5_1 without a message, and without the barrier.
// It keeps that if the sum has one term fewer, if its terms are grouped from the right, or with its optimiser off.
// src/kernel/tests/negation.rs keeps such sums out of our shaders.

cbuffer Parameters { uint a, b; }
RWByteAddressBuffer output;
groupshared uint cells[64];

[numthreads(64, 1, 1)]
void main(uint invocation : SV_GroupIndex)
{
    cells[invocation] = a - (b + b + b + b + b + b + b + b + b);
    GroupMemoryBarrierWithGroupSync();
    output.Store(4 * invocation, cells[63 - invocation]);
}
