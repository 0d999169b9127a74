{# Replaces each count of a digit by the sum of those before it. #}
const WORDS = WORKGROUP;
#include "sort/digit.wgsl"

fn visit(number: u32, invocation: u32) {
    let boxes = params.boxes.value;
    let each = boxes / WORKGROUP + 1u;
    let row = counter_of(number / params.values, number % params.values, 0u);
    let start = invocation * each;
    var sum = 0u;
    for (var box = start; box < min(start + each, boxes); box++) {
        sum += histogram[row + box];
    }
    sum = sum_before(sum, invocation);
    for (var box = start; box < min(start + each, boxes + 1u); box++) {
        let count = histogram[row + box];
        histogram[row + box] = sum;
        sum += count;
    }
}
