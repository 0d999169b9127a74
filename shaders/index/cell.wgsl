{#
The word that stands for the state of an integer sum or an extreme in a cell, so that integer atomics give the same
result in any order. The word 0 changes nothing.
#}
#if operator.kind.name == "integer"
fn word_of(state: State) -> u32 {
    return state.total.x;
}

fn state_of(word: u32) -> State {
    return State(U64(word, 0u));
}
#else
// Unless the old value takes part, even the lowest key must show that its cell was named. There is room above, since
// the highest key is a NaN's, and so is the one below it.
const RAISED = u32(!{{ key.update.include_self | lower }});

fn word_of(state: State) -> u32 {
    return min(state.best, 0xffffffffu - RAISED) + RAISED;
}

fn state_of(word: u32) -> State {
    return State(word - RAISED);
}
#endif
