{# Moves entries to their places by one digit. It sorts each box first, so neighbours store side by side. #}
#include "sort/box.wgsl"

fn kept_at(invocation: u32, round: u32) -> u32 {
    return round * WORKGROUP + invocation;
}

fn store_entry(box: u32, at: u32, entry: vec2<u32>) {
    if at < box_len(box) { sorted[atomicLoad(&words[digit_of(entry, params.shift)]) + at] = entry; }
}

fn visit(box: u32, invocation: u32) {
    let brought = load_box(box, invocation);
    let row = row_of(min(invocation, params.mask));
    let total = histogram[row + params.boxes];
    let in_earlier_boxes = histogram[row + box];
    let held = sort_box(brought, params.shift, invocation);

    // How far the entries of each digit move, from their places in the box to those among all entries.
    let distance = subtract(sum_before(total, invocation) + in_earlier_boxes, held.digit_start);
    atomicStore(&words[invocation], distance);
    workgroupBarrier();
#for i in range(key.rounds)
    store_entry(box, kept_at(invocation, {{ i }}u), held.entries[{{ i }}]);
#endfor
}
