{#
Looks for the first saved index of a max pool that names no input of its window. `lib/status.wgsl` explains the rounds.
#}
#set key = traversal
#include "pool_grad/windows.wgsl"
#include "pool_grad/indices.wgsl"
#include "lib/status.wgsl"

const ITEMS = {{ key.items }}u;

// Checks a run of indices along axis 0.
fn check_run(number: u32) {
    var at = coordinates(number, params.runs_along);
    let first = at[0] * ITEMS;
    at[0] = first;
    var spans = find_spans(at);
    let count = min(ITEMS, params.axes[0].len - first);
    let run = index_read(index_offset(at), params.axes[0].strides.index, count);
    var bad = ITEMS;
    var value = U64();
#for item in range(key.items) | reverse
#if key.spans_differ
    at[0] = first + min({{ item }}u, count - 1u);
    spans = find_spans(at);
#endif
    if ({{ item }}u < count) & !named_input(spans, index_value(run[{{ item }}])).valid {
        bad = {{ item }}u;
        value = index_value(run[{{ item }}]);
    }
#endfor
    if bad == ITEMS { return; }

    at[0] = first + bad;
    var position = params.first_position;
#for axis in range(key.rank)
    position = u64_add(position, u64_mul(params.positions[{{ axis }}].stride, U64(at[{{ axis }}], 0u)));
#endfor
    note_bad_index(position, value, params.round == 1u);
}

@compute @workgroup_size({{ key.workgroup }})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if (params.after_failure == 1u) & !check_failed() { return; }
    for (var number = id.x; number < params.runs; number += params.invocations) {
        check_run(number);
    }
}
