// FXC 10.0.22621 compiles this for cs_5_1 without a message, and stores 1 where `number` is 1. It should be 3.
// It is right if it cannot know the low bits of `place`, or that `place` is below 16.

cbuffer Parameters { uint number; }
RWByteAddressBuffer output;

[numthreads(1, 1, 1)]
void main()
{
    uint place = number % 4u * 4u + 2u;
    output.Store(0, place / 2u % 4u + place / 2u / 4u * 8u);
}
