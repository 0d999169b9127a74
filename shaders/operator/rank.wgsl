{#
The state of a max pool's `arg_extreme` over 16-bit floats in one word, for taps that are numbered below 2^15: the larger
rank wins. From the top, it holds the value, the number, and whether the sign is clear, which tells -0 from +0.
#}
const NAN_RANK = 0xffff0000u;

fn rank_of(element: Input, number: u32) -> u32 {
    let magnitude = (element << 16u) & ~KEY_SIGN;
    let ordered = (magnitude ^ key_spread_sign(element << 16u)) + (0x8000ffffu - 2u * number);
    return select(ordered, NAN_RANK + 2u * number + 1u, magnitude > KEY_INFINITY);
}

// The state whose position is the tap's number.
fn state_of_rank(rank: u32) -> State {
    let element = select(0x10000u - (rank >> 16u), (rank >> 16u) - 0x8000u, (rank & 1u) == 1u);
    let number = (select(~rank, rank, rank >= NAN_RANK) >> 1u) & 0x7fffu;
    return State(tying_key(element), count_from(number), element);
}
