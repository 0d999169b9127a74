{#
The state of a max pool's `arg_extreme` over 16-bit floats in one word, for taps that are numbered below 2^14: the larger
rank wins. From the top, it holds the tying key, the number, and whether the sign is clear, which tells -0 from +0.
#}
fn rank_of(element: Input, number: u32) -> u32 {
    // A negative value falls one short of its tying key, which clears the last bit.
    let ordered = (element << 16u) ^ (key_spread_sign(element << 16u) & ~KEY_SIGN);
    // Numbers count down, so that the first of equal values wins, but up for NaNs.
    return min(ordered + (KEY_INFINITY + 0xffffu - 2u * number), TIED_NAN + 2u * number + 1u);
}

// The state whose position is the tap's number.
fn state_of_rank(rank: u32) -> State {
    let value = (rank >> 16u) - (KEY_INFINITY >> 16u);
    let element = select(select(0x8000u - value, value, (rank & 1u) == 1u), 0x7fffu, rank >= TIED_NAN);
    let number = (select(~rank, rank, rank >= TIED_NAN) >> 1u) & 0x3fffu;
    return State(rank & 0xffff0000u, count_from(number), element);
}
