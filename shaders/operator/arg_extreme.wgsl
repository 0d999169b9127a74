{# Where the largest or smallest value is, and with two outputs the value too. Of equal values the first wins. #}
#from "lib/convert.wgsl" import convert
#from "lib/order.wgsl" import order
#set with_value = operator.outputs | length == 2
#set last_nan = operator.kind.last_nan and types[operator.input].float
{{ order(operator.input, operator.kind.smallest) }}

fn identity() -> State {
    return State(Key(), ~Count(){{ ", Input()" if with_value }});
}

fn later_wins(key: Key) -> bool {
    return {{ "key_equal(key, TIED_NAN)" if last_nan else "false" }};
}

#set narrow = types[operator.input].size <= 2
#if narrow
// The low half of the key is free to break ties, so one maximum finds both the key and its place in the run.
fn ranked(key: Key, index: u32) -> u32 {
#if types[operator.input].float
    return min(key + (0xffffu - index), TIED_NAN + {{ "index" if last_nan else "(0xffffu - index)" }});
#else
    return key | (0xffffu - index);
#endif
}

#endif
fn lift(run: {{ Run }}, count: u32, first: Count, step: Count) -> State {
#if narrow
    var best = 0u;
#for pair in range(run) | batch(2)
#set paired = pair | length == 2 and types[operator.input].float
#if paired
    let keys{{ pair[0] }} = paired_keys(run[{{ pair[0] }}], run[{{ pair[1] }}]);
#endif
#for i in pair
    if {{ "true" if i == 0 else i ~ "u < count" }} { best = max(best, ranked({{ "keys" ~ pair[0] ~ "[" ~ loop.index0 ~ "]" if paired else "tying_key(run[" ~ i ~ "])" }}, {{ i }}u)); }
#endfor
#endfor
    let key = best & 0xffff0000u;
    let index = select(~best, best, later_wins(key)) & 0xffffu;
#else
    var key = tying_key(run[0]);
    var index = 0u;
#for i in range(1, run)
    let key{{ i }} = tying_key(run[{{ i }}]);
    if ({{ i }}u < count) & (key_less(key, key{{ i }}) | later_wins(key{{ i }})) {
        key = key{{ i }};
        index = {{ i }}u;
    }
#endfor
#endif
#if with_value
    var element = run[0];
#for i in range(1, run)
    element = select(element, run[{{ i }}], index == {{ i }}u);
#endfor
#endif
    return State(key, count_add(first, count_times(step, index)){{ ", element" if with_value }});
}

fn combine(a: State, b: State) -> State {
    let wins_tie = count_less(b.position, a.position) != later_wins(a.key);
    let wins = key_less(a.key, b.key) | (key_equal(a.key, b.key) & wins_tie);
    return State(key_max(a.key, b.key), select(a.position, b.position, wins){{ ", select(a.element, b.element, wins)" if with_value }});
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
