{# Where the largest or smallest value is, and with two outputs the value too. #}
#from "lib/convert.wgsl" import convert
#from "lib/order.wgsl" import order
#set input = types[operator.input]
#set with_value = operator.outputs | length == 2
{{ order(operator.input, operator.kind.smallest) }}
fn identity() -> State {
    var state = State();
    state.position = ~Count();
    return state;
}

fn later_wins(key: Key) -> bool {
#if operator.kind.ties == "last"
    return true;
#elif operator.kind.ties == "last_nan" and input.float
    return key_equal(key, TIED_NAN);
#else
    return false;
#endif
}

// The best element of a run.
struct Winner {
    key: Key,
    index: u32,
}

#if input.size <= 2
// The low half of the key is free to break ties, so one maximum finds both the key and its place in the run.
fn with_index(key: Key, index: u32) -> u32 {
#if operator.kind.ties == "last"
    return {{ "min(key, TIED_NAN)" if input.float else "key" }} | index;
#elif input.float
    let earlier_first = 0xffffu - index;
    return min(key + earlier_first, TIED_NAN + select(earlier_first, index, later_wins(TIED_NAN)));
#else
    return key | (0xffffu - index);
#endif
}

fn winner_of(run: {{ Run }}, count: u32) -> Winner {
    var keys: array<Key, {{ run }}>;
#for pair in range(run) | batch(2)
#if input.float and pair | length == 2
    let keys{{ loop.index0 }} = paired_keys(run[{{ pair[0] }}], run[{{ pair[1] }}]);
    keys[{{ pair[0] }}] = keys{{ loop.index0 }}.x;
    keys[{{ pair[1] }}] = keys{{ loop.index0 }}.y;
#else
#for i in pair
    keys[{{ i }}] = tying_key(run[{{ i }}]);
#endfor
#endif
#endfor
    var best = with_index(keys[0], 0u);
#for i in range(1, run)
    if {{ i }}u < count { best = max(best, with_index(keys[{{ i }}], {{ i }}u)); }
#endfor
    let key = best & 0xffff0000u;
    return Winner(key, select(~best, best, later_wins(key)) & 0xffffu);
}
#else
fn better(winner: Winner, later: Winner, present: bool) -> Winner {
#if operator.kind.ties == "last"
    if present & !key_less(later.key, winner.key) { return later; }
#else
    if present & (key_less(winner.key, later.key) | later_wins(later.key)) { return later; }
#endif
    return winner;
}

fn winner_of(run: {{ Run }}, count: u32) -> Winner {
    var winner = Winner(tying_key(run[0]), 0u);
#for i in range(1, run)
    winner = better(winner, Winner(tying_key(run[{{ i }}]), {{ i }}u), {{ i }}u < count);
#endfor
    return winner;
}
#endif

fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
    let winner = winner_of(run, count);
    var state: State;
    state.key = winner.key;
    state.position = count_add(first, count_times(step, winner.index));
#if with_value
    state.element = run[0];
#for i in range(1, run)
    state.element = select(state.element, run[{{ i }}], winner.index == {{ i }}u);
#endfor
#endif
    return state;
}

fn combine(a: State, b: State) -> State {
#if operator.kind.ties == "last"
    // The identity's position wraps round to come before all others.
    let b_wins_tie = count_less(count_add(a.position, count_from(1u)), count_add(b.position, count_from(1u)));
#else
    let b_wins_tie = count_less(b.position, a.position) != later_wins(a.key);
#endif
    let b_wins = key_less(a.key, b.key) | (key_equal(a.key, b.key) & b_wins_tie);
    var state: State;
    state.key = key_max(a.key, b.key);
    state.position = select(a.position, b.position, b_wins);
#if with_value
    state.element = select(a.element, b.element, b_wins);
#endif
    return state;
}

#if with_value
fn result0(state: State) -> Output0 {
    return {{ convert(operator.input, operator.outputs[0], "state.element") }};
}

#endif
#set last = operator.outputs | length - 1
fn result{{ last }}(state: State) -> Output{{ last }} {
    let position = count_to_u64(state.position);
    return {{ convert("i64", operator.outputs[last], "position") }};
}
