{#
Looks for the first index that names no input of its window. Round 0 settles the high word of its position, round 1 the
rest and its value. The grid is small, since after a pass that found nothing there is nothing to do.
#}
#set t = traversal
#include "backward/placement.wgsl"
#include "lib/status.wgsl"

fn audit(number: u32) {
    var at: array<u32, {{ t.lines | length }}>;
    var rest = number;
#for line in t.lines
    let split{{ loop.index0 }} = divide(rest, params.line{{ loop.index0 }}_windows);
    at[{{ loop.index0 }}] = split{{ loop.index0 }}.remainder;
    rest = split{{ loop.index0 }}.quotient;
#endfor
    let window = find_window(at);
    let value = index_value(index_read(window.index, 0u, 1u)[0]);
    if named_input(window, value).valid { return; }

    var position = params.position_origin;
#for line in t.lines
    position = u64_add(position, u64_mul(params.line{{ loop.index0 }}_position, U64(at[{{ loop.index0 }}], 0u)));
#endfor
    note_bad_index(position, value, params.round == 1u);
}

@compute @workgroup_size({{ t.workgroup }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if (params.after_failure == 1u) & !check_failed() { return; }
    for (var number = id.x; number < params.windows; number += params.invocations) {
        audit(number);
    }
}
