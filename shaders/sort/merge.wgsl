{#
Stores a range of the merge of two sorted pieces of a line. The first has its elements in `x` and their positions in `x1`,
and the second in `x2` and `x3`. Each invocation searches the merge path for its start, and then takes its entries in turn.
#}
struct Positioned {
    element: Element,
    position: U64,
}

fn of_first(nth: u32) -> Positioned {
    let at = min(nth, params.first_len - 1u);
    return Positioned(x_read(at, 0u, 1u)[0], x1_read(at, 0u, 1u)[0]);
}

fn of_second(nth: u32) -> Positioned {
    let at = min(nth, params.second_len - 1u);
    return Positioned(x2_read(at, 0u, 1u)[0], x3_read(at, 0u, 1u)[0]);
}

// The payload of an entry has room only for the order of the two positions.
fn comes_first(a: Positioned, b: Positioned) -> bool {
    let is_before = u64_less(a.position, b.position);
    return precedes(entry_of(tying_key(a.element), u32(!is_before)), entry_of(tying_key(b.element), u32(is_before)));
}

fn visit(number: u32, invocation: u32) {
    let start = (number * WORKGROUP + invocation) * HELD;
    if start >= params.results { return; }
    let rank = params.first_rank + start;
    var from_first = rank - min(rank, params.second_len);
    var most = min(rank, params.first_len);
    while from_first < most {
        let middle = (from_first + most) / 2u;
        if comes_first(of_first(middle), of_second(rank - 1u - middle)) { from_first = middle + 1u; } else { most = middle; }
    }
    for (var step = 0u; step < min(HELD, params.results - start); step++) {
        let from_second = rank + step - from_first;
        let a = of_first(from_first);
        let b = of_second(from_second);
        let takes_first = (from_second >= params.second_len) | ((from_first < params.first_len) & comes_first(a, b));
        y_write(start + step, 0u, 1u, array<{{ types[key.lines.element].bits }}, 1>(select(b.element, a.element, takes_first)));
        y1_write(start + step, 0u, 1u, array<U64, 1>(select(b.position, a.position, takes_first)));
        from_first += u32(takes_first);
    }
}
