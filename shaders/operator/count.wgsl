{# Counts nonzero elements, or asks whether any or all are nonzero. #}
#from "lib/convert.wgsl" import convert, is_nonzero
#set answer = operator.kind.answer

fn identity() -> State {
    return State();
}

fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    var found = 0u;
#for i in range(run)
    found += u32(({{ i }}u < count) & {{ "!" if answer == "all" }}{{ is_nonzero(operator.input, "run[" ~ i ~ "]") }});
#endfor
    return State(count_from(found));
}

fn combine(a: State, b: State) -> State {
    return State(count_add(a.found, b.found));
}

fn result0(state: State) -> Output0 {
#if answer == "count"
    let found = count_to_u64(state.found);
    return {{ convert("i64", operator.outputs[0], "found") }};
#else
    let answer = u32({{ "!" if answer == "any" }}count_equal(state.found, Count()));
    return {{ convert("bool", operator.outputs[0], "answer") }};
#endif
}
