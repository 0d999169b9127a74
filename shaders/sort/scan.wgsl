{# Replaces each count of a digit by the sum of those before it. #}
const WORDS = WORKGROUP;
#include "sort/digit.wgsl"

// The counts that are loaded at once.
#set batch = 8
fn visit(number: u32, invocation: u32) {
    let start = invocation * params.range_boxes.value;
    let row = counter_of(number / params.values, number % params.values, min(start, params.boxes.value));
    // The place after the last box gets the total.
    let places = min(params.range_boxes.value, params.boxes.value + 1u - min(start, params.boxes.value + 1u));
    var sum = 0u;
#for replaces in [false, true]
    for (var first = 0u; first < places; first += {{ batch }}u) {
#for i in range(batch)
        let at{{ i }} = row + min(first + {{ i }}u, places - 1u) * params.box_stride;
        let count{{ i }} = select(0u, histogram[at{{ i }}], first + {{ i }}u < min(places, params.boxes.value - start));
#endfor
#for i in range(batch)
#if replaces
        if first + {{ i }}u < places { histogram[at{{ i }}] = sum; }
#endif
        sum += count{{ i }};
#endfor
    }
#if not replaces
    sum = sum_before(sum, invocation);
#endif
#endfor
}
