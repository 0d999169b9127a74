{#
Folds the sources of a range of sorted entries, with the help of a tree of partial results.

A node holds the state of ARITY aligned entries or nodes below it, if they all have one key. A range takes whole nodes
from the highest level that it can, and only its two ends from each level below. So a long one costs no invocation much.

    nodes     |     .     |     x     |     x     |     .     |        ARITY = 4
    entries   | .  .  x  x| .  .  .  .| .  .  .  .| x  .  .  .|
                      ^ start                          ^ end
#}
#set Bits = types[operator.input].bits
const ARITY = {{ key.fold.arity }}u;

// What a range takes from one level: `count` values from `start` on, less the nodes `inner_start..inner_end` above.
struct Ends {
    start: u32,
    count: u32,
    inner_start: u32,
    inner_end: u32,
}

fn ends_of(start: u32, end: u32, level: u32) -> Ends {
    let inner_start = (start + ARITY - 1u) / ARITY;
    let inner_end = select(inner_start, max(end / ARITY, inner_start), level < params.levels);
    return Ends(start, end - start - (inner_end - inner_start) * ARITY, inner_start, inner_end);
}

// The place of a value in its level. Those past the last repeat it.
fn nth_of(ends: Ends, nth: u32) -> u32 {
    let at = ends.start + min(nth, ends.count - 1u);
    return select(at + (ends.inner_end - ends.inner_start) * ARITY, at, at < ends.inner_start * ARITY);
}

fn nth_row(point: Point, ends: Ends, nth: u32) -> array<{{ Bits }}, ITEMS> {
    let payload = entries[nth_of(ends, nth)].y;
#if key.fold.sorts_sources
    return array<{{ Bits }}, ITEMS>(payload);
#else
    return source_read(point.at.source + payload, item_strides().source, point.items);
#endif
}

// The element that a key names.
fn element_of(key: u32) -> Found {
    return locate(U64(divide(key, params.keys_per_line).remainder, 0u), true);
}

#if key.fold.has_tree
fn partial_at(point: Point, node: u32, item: u32) -> u32 {
    return node * params.columns + point.at.column + min(item, point.items - 1u) * item_strides().column;
}

// Folds one item of up to RUN nodes, from the `done`th on, of the level that starts at `first_node`.
fn fold_nodes(point: Point, ends: Ends, first_node: u32, done: u32, item: u32) -> State {
    var state = identity();
#for i in range(run)
    let partial{{ i }} = partials[partial_at(point, first_node + nth_of(ends, done + {{ i }}u), item)];
    if done + {{ i }}u < ends.count { state = combine(state, partial{{ i }}); }
#endfor
    return state;
}
#endif

fn fold_range(point: Point, start: u32, end: u32) -> array<State, ITEMS> {
    var states = array<State, ITEMS>({% for item in range(key.items) %}identity(), {% endfor %});
    var ends = ends_of(start, end, 0u);
    for (var done = 0u; done < ends.count; done += RUN) {
#for i in range(run)
        let row{{ i }} = nth_row(point, ends, done + {{ i }}u);
#endfor
        let count = min(RUN, ends.count - done);
#for item in range(key.items)
        let run{{ item }} = {{ Run }}({% for i in range(run) %}row{{ i }}[{{ item }}], {% endfor %});
        states[{{ item }}] = combine(states[{{ item }}], lift(run{{ item }}, count, Count(), Count()));
#endfor
    }
#if key.fold.has_tree
    var first_node = 0u;
    var nodes = params.entries / ARITY;
    for (var level = 1u; ends.inner_start < ends.inner_end; level++) {
        ends = ends_of(ends.inner_start, ends.inner_end, level);
        for (var done = 0u; done < ends.count; done += RUN) {
#for item in range(key.items)
            states[{{ item }}] = combine(states[{{ item }}], fold_nodes(point, ends, first_node, done, {{ item }}u));
#endfor
        }
        first_node += nodes;
        nodes /= ARITY;
    }
#endif
    return states;
}

#if operator.kind.name == "sum" and operator.terms == "full_range"
#include "index/refold.wgsl"
#else
// The states of a range, for a later pass.
fn range_states(point: Point, start: u32, end: u32) -> array<State, ITEMS> {
    return fold_range(point, start, end);
}
#endif
