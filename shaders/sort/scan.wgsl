{# Replaces each count of a digit by the sum of those before it. #}
const WORDS = WORKGROUP;
#include "sort/digit.wgsl"

fn visit(digit: u32, invocation: u32) {
    let each = params.boxes / WORKGROUP + 1u;
    let row = row_of(digit);
    let start = invocation * each;
    var sum = 0u;
    for (var box = start; box < min(start + each, params.boxes); box++) {
        sum += histogram[row + box];
    }
    sum = sum_before(sum, invocation);
    for (var box = start; box < min(start + each, params.boxes + 1u); box++) {
        let count = histogram[row + box];
        histogram[row + box] = sum;
        sum += count;
    }
}
