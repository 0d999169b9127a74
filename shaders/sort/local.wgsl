{# Sorts each box by itself, on all digits. #}
#include "sort/box.wgsl"

// Each invocation gets what it brings to the sort on the next digit.
fn kept_at(invocation: u32, round: u32) -> u32 {
    return brought_at(invocation, round);
}

fn store_entry(box: u32, at: u32, entry: vec2<u32>) {
    if at < box_len(box) { sorted[box * params.box_entries + at] = entry + vec2(box * params.box_keys, 0u); }
}

fn visit(box: u32, invocation: u32) {
    var held = load_box(box, invocation);
    for (var shift = 0u; shift < params.bits; shift += countOneBits(params.mask)) {
        held = sort_box(held, shift, invocation);
    }
#for i in range(key.rounds)
    store_entry(box, kept_at(invocation, {{ i }}u), held.entries[{{ i }}]);
#endfor
}
