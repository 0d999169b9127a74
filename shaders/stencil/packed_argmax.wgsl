{#
The state of a max pool's `arg_extreme` over 16-bit floats in one word, so that one `max` combines two of them.

    | 16 bits: the value's tying key | 1 bit | 14 bits: the tap's number | 1 bit: the sign is clear |

The last bit tells -0 from +0, which have the same tying key.
#}
// Not an alias: naga would define the same HLSL function for arrays of it and for arrays of `u32`.
struct Partial {
    bits: u32,
}

fn no_partial() -> Partial { return Partial(0u); }
fn has_no_tap(partial: Partial) -> bool { return partial.bits == 0u; }
fn combine_partials(a: Partial, b: Partial) -> Partial { return Partial(max(a.bits, b.bits)); }

fn partial_of(element: Input, number: u32) -> Partial {
    // A negative value falls one short of its tying key, which clears the last bit.
    let ordered = (element << 16u) ^ (key_spread_sign(element << 16u) & ~KEY_SIGN);
    // Numbers count down, so that the first of equal values wins, but up for NaNs.
    return Partial(min(ordered + (KEY_INFINITY + 0xffffu - 2u * number), TIED_NAN + 2u * number + 1u));
}

// The state whose position is the tap's number.
fn state_of_partial(partial: Partial) -> State {
    let bits = partial.bits;
    let value = (bits >> 16u) - (KEY_INFINITY >> 16u);
    let element = select(select(0x8000u - value, value, (bits & 1u) == 1u), 0x7fffu, bits >= TIED_NAN);
    let number = (select(~bits, bits, bits >= TIED_NAN) >> 1u) & 0x3fffu;
    return State(bits & 0xffff0000u, count_from(number), element);
}
