{# Counts how often each digit occurs in each box. #}
const WORDS = WORKGROUP;
#include "sort/digit.wgsl"

fn visit(box: u32, invocation: u32) {
#for i in range(key.rounds)
    let entry{{ i }} = entry_at(box, {{ i }}u * WORKGROUP + invocation);
#endfor
    atomicStore(&words[invocation], 0u);
    workgroupBarrier();
#for i in range(key.rounds)
    atomicAdd(&words[digit_of(entry{{ i }}, params.shift)], 1u);
#endfor
    workgroupBarrier();
    if invocation <= params.mask { histogram[row_of(invocation) + box] = atomicLoad(&words[invocation]); }
}
