{# Sorts each box by itself, on all digits. It has `box_entries` entries, and a range of `box_keys` keys to itself. #}
#include "sort/box.wgsl"

// Each invocation gets what it brings to the sort on the next digit.
fn kept_at(invocation: u32, round: u32) -> u32 {
    return brought_at(invocation, round);
}

fn visit(box: u32, invocation: u32) {
    let first = box * params.box_entries;
    let len = min(params.box_entries, params.entries - first);
    let lowest = Entry(box * params.box_keys, 0u);
    var held = load_box(line_of(0u), first, invocation);
#for i in range(key.held)
    held.entries[{{ i }}] = select(PADDING, held.entries[{{ i }}] - lowest, brought_at(invocation, {{ i }}u) < len);
#endfor
    var digit = params.digit;
    for (var round = 0u; round < params.rounds; round++) {
        held = sort_box(held, digit, invocation);
        digit.x *= params.values;
        digit.shift += countOneBits(params.values - 1u);
    }
#for i in range(key.held)
    if kept_at(invocation, {{ i }}u) < len { sorted[first + kept_at(invocation, {{ i }}u)] = held.entries[{{ i }}] + lowest; }
#endfor
}
