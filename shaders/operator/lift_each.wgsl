fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    var state = lift_one(run[0]);
#for i in range(1, run)
    if {{ i }}u < count { state = combine(state, lift_one(run[{{ i }}])); }
#endfor
    return state;
}
