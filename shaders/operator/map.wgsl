{# A formula by itself: each result has one tap. #}
fn identity() -> State {
    return State();
}

fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    return State({% for output in operator.outputs %}run[0].value{{ loop.index0 }}, {% endfor %});
}

fn combine(a: State, b: State) -> State {
    return State({% for output in operator.outputs %}a.value{{ loop.index0 }} | b.value{{ loop.index0 }}, {% endfor %});
}
#for output in operator.outputs

fn result{{ loop.index0 }}(state: State) -> Output{{ loop.index0 }} {
    return state.value{{ loop.index0 }};
}
#endfor
