{#
Looks for the first index that names no input of its window. Round 0 settles the high word of its position, round 1 the
rest and its value. After a pass that has checked them the grid is small, since there is seldom anything to do.
#}
#set t = traversal
#include "backward/placement.wgsl"
#include "lib/status.wgsl"

#set items = operands[0].items
const ITEMS = {{ items }}u;

// Checks a run of indices along line 0.
fn audit(number: u32) {
    var at: array<u32, {{ t.lines | length }}>;
    var rest = number;
#for line in t.lines
    let split{{ loop.index0 }} = divide(rest, params.line{{ loop.index0 }}_runs);
    at[{{ loop.index0 }}] = split{{ loop.index0 }}.remainder;
    rest = split{{ loop.index0 }}.quotient;
#endfor
    let first = at[0] * ITEMS;
    at[0] = first;
    var window = find_window(at);
    let count = min(ITEMS, params.line0_len - first);
    let run = index_read(window.index, params.index_line0, count);
    var bad = ITEMS;
    var value = U64();
#for item in range(items) | reverse
#if t.lines[0] or operands | length > 2
    at[0] = first + min({{ item }}u, count - 1u);
    window = find_window(at);
#endif
    if ({{ item }}u < count) & !named_input(window, index_value(run[{{ item }}])).valid {
        bad = {{ item }}u;
        value = index_value(run[{{ item }}]);
    }
#endfor
    if bad == ITEMS { return; }

    at[0] = first + bad;
    var position = params.position_origin;
#for line in t.lines
    position = u64_add(position, u64_mul(params.line{{ loop.index0 }}_position, U64(at[{{ loop.index0 }}], 0u)));
#endfor
    note_bad_index(position, value, params.round == 1u);
}

@compute @workgroup_size({{ t.workgroup }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if (params.after_failure == 1u) & !check_failed() { return; }
    for (var number = id.x; number < params.runs; number += params.invocations) {
        audit(number);
    }
}
