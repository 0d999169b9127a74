{# Counts how often each digit occurs in each box. #}
const WORDS = WORKGROUP;
#include "sort/source.wgsl"
#include "sort/digit.wgsl"

fn visit(number: u32, invocation: u32) {
    let box = divide(number, params.boxes);
    let first = box.remainder * (WORKGROUP * HELD / RUN) + invocation;
    let held = load_held(line_of(box.quotient), first, WORKGROUP);
    atomicStore(&words[invocation], 0u);
    workgroupBarrier();
#for i in range(key.held)
    atomicAdd(&words[digit_of(held[{{ i }}], params.digit)], 1u);
#endfor
    workgroupBarrier();
    if invocation < params.values {
        histogram[counter_of(box.quotient, invocation, box.remainder)] = atomicLoad(&words[invocation]);
    }
#if key.source == "indices"
    check_entries(first, held);
#endif
}
