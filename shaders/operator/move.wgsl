{# Moves the bits of one tap to each result, as a gather or a scatter does. #}
fn identity() -> State {
    return State();
}

fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    return State(run[0]);
}

fn combine(a: State, b: State) -> State {
    return State(a.element | b.element);
}

fn result0(state: State) -> Output0 {
    return state.element;
}
