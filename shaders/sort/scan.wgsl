{# Replaces each count of a digit by the sum of those before it. #}
fn visit(digit: u32, invocation: u32) {
    let share = params.tiles / WORKGROUP + 1u;
    let row = row_of(digit);
    let start = invocation * share;
    var sum = 0u;
    for (var tile = start; tile < min(start + share, params.tiles); tile++) {
        sum += histogram[row + tile];
    }
    sum = sum_before(sum, invocation);
    for (var tile = start; tile < min(start + share, params.tiles + 1u); tile++) {
        let count = histogram[row + tile];
        histogram[row + tile] = sum;
        sum += count;
    }
}
