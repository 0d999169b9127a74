{# Moves entries to their places by one digit. It sorts each box first, so neighbours store side by side. #}
#include "sort/box.wgsl"

fn kept_at(invocation: u32, round: u32) -> u32 {
    return round * WORKGROUP + invocation;
}

// How often a digit occurs in the boxes before this one, and in its whole line.
fn counts_of(line: u32, digit: u32, box: u32) -> vec2<u32> {
#if key.scanned
    return vec2(histogram[counter_of(line, digit, box)], histogram[counter_of(line, digit, params.boxes.value)]);
#else
    var counts = vec2(0u);
    for (var first = 0u; first < params.boxes.value; first += 8u) {
#for i in range(8)
        let count{{ i }} = histogram[counter_of(line, digit, min(first + {{ i }}u, params.boxes.value - 1u))];
        counts += select(vec2(0u), vec2(count{{ i }}), vec2(first + {{ i }}u) < vec2(box, params.boxes.value));
#endfor
    }
    return counts;
#endif
}

// Padding gets the places after the last.
fn store_entry(line: Line, rank: u32, entry: Entry) {
#if "sorted" in names
    if rank < params.entries { sorted[line.number * params.entries + rank] = entry; }
#else
    if rank < params.lines.kept { store_result(line, rank, entry); }
#endif
}

fn visit(number: u32, invocation: u32) {
#if key.source == "indices"
    if {{ "agreed(disorder[0], invocation)" if has_writable_switch else "disorder[0]" }} == 0u {
        list_in_order(number * WORKGROUP * HELD + invocation);
        return;
    }
#endif
    let box = divide(number, params.boxes);
    let line = line_of(box.quotient);
    let brought = load_box(line, box.remainder * WORKGROUP * HELD, invocation);
    let counts = counts_of(line.number, min(invocation, params.values - 1u), box.remainder);
    let held = sort_box(brought, params.digit, invocation);

    // How far the entries of each digit move, from their places in the box to those in the line.
    let distance = subtract(sum_before(counts.y, invocation) + counts.x, held.digit_start);
    workgroupBarrier();
    atomicStore(&words[invocation], distance);
    workgroupBarrier();
#for i in range(key.held)
    let moved{{ i }} = atomicLoad(&words[digit_of(held.entries[{{ i }}], params.digit) % WORKGROUP]);
#endfor
#for i in range(key.held)
    store_entry(line, kept_at(invocation, {{ i }}u) + moved{{ i }}, held.entries[{{ i }}]);
#endfor
}
