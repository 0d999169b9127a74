{# Counts nonzero elements, or asks whether any or all are nonzero. #}
#from "lib/convert.wgsl" import convert, is_nonzero
// To find out whether all are nonzero, the zeros are counted.
const COUNTS_ZEROS = {{ (operator.kind.answer == "all") | lower }};

fn identity() -> State {
    return State();
}

fn is_counted(element: Input) -> bool {
    return {{ is_nonzero(operator.input, "element") }} != COUNTS_ZEROS;
}

fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    var found = 0u;
#for i in range(run)
    found += u32(({{ i }}u < count) & is_counted(run[{{ i }}]));
#endfor
    return State(count_from(found));
}

fn combine(a: State, b: State) -> State {
    return State(count_add(a.found, b.found));
}

fn result0(state: State) -> Output0 {
#if operator.kind.answer == "count"
    let found = count_to_u64(state.found);
    return {{ convert("i64", operator.outputs[0], "found") }};
#else
    return u32(count_equal(state.found, Count()) == COUNTS_ZEROS);
#endif
}
