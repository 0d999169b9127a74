{# Looks for the first offset that is outside its list, or below the one before. `lib/status.wgsl` explains the rounds. #}
#set key = traversal
#include "lib/status.wgsl"
#include "segments/offsets.wgsl"

const WORKGROUP = {{ key.workgroup }}u;

// As an unsigned number, a negative offset is beyond any list.
fn check(segment: u32, start: U64, end: U64) {
    let bad_start = u64_less(params.list_len, start);
    if bad_start | u64_less(end, start) | u64_less(params.list_len, end) {
        let position = u64_add(params.first_position, U64(segment + u32(!bad_start), 0u));
        note_bad_index(position, select(end, start, bad_start), params.first_round_done != 0u);
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let first = workgroup_number(id) * WORKGROUP * {{ key.turns }}u + invocation;
#for turn in range(key.turns)
    let segment{{ turn }} = min(first + {{ turn }}u * WORKGROUP, params.segments - 1u);
    let start{{ turn }} = start_of(segment{{ turn }});
    let end{{ turn }} = end_of(segment{{ turn }});
#endfor
#for turn in range(key.turns)
    check(segment{{ turn }}, start{{ turn }}, end{{ turn }});
#endfor
}
