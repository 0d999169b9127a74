{#
Folds the sources of each run of sorted entries that have one key.

So that a long group costs no invocation much, a tree of partial results is built first, level by level: a node holds
the state of FAN aligned entries or nodes below it, if they all have one key. A group then takes whole nodes from the
highest level that it can, and only its two ends from each level below.
#}
#set States = "array<State, LANES>"
#set lanes = range(t.lanes)
const FAN = {{ t.fan }}u;

// A range without its whole nodes of the next level, which are `inner_start..inner_end`.
struct Ends {
    start: u32,
    count: u32,
    inner_start: u32,
    inner_end: u32,
}

fn ends_of(start: u32, end: u32, level: u32) -> Ends {
    let inner_start = (start + FAN - 1u) / FAN;
    let inner_end = select(inner_start, max(end / FAN, inner_start), level < params.levels);
    return Ends(start, end - start - (inner_end - inner_start) * FAN, inner_start, inner_end);
}

// Members past the last repeat it.
fn member(ends: Ends, number: u32) -> u32 {
    let at = ends.start + min(number, ends.count - 1u);
    return select(at + (ends.inner_end - ends.inner_start) * FAN, at, at < ends.inner_start * FAN);
}

fn row_of(slot: Slot, payload: u32) -> {{ Row }} {
#if "source" in bound
    return source_read(slot.source + payload, {{ lane_stride("source") }}, slot.lanes);
#else
    return {{ Row }}(payload);
#endif
}

fn fold_group(slot: Slot, start: u32, end: u32) -> {{ States }} {
    var states = {{ States }}({{ (["identity()"] * t.lanes) | join(", ") }});
    var ends = ends_of(start, end, 0u);
    for (var done = 0u; done < ends.count; done += RUN) {
#for i in range(run)
        let row{{ i }} = row_of(slot, entries[member(ends, done + {{ i }}u)].y);
#endfor
#for lane in lanes
        let run{{ lane }} = {{ Run }}({% for i in range(run) %}{{ ", " if not loop.first }}row{{ i }}[{{ lane }}]{% endfor %});
        states[{{ lane }}] = combine(states[{{ lane }}], lift(run{{ lane }}, min(RUN, ends.count - done), Count(), Count()));
#endfor
    }
#if "partials" in bound
    var first_node = 0u;
    var nodes = params.entries / FAN;
    for (var level = 1u; ends.inner_start < ends.inner_end; level++) {
        ends = ends_of(ends.inner_start, ends.inner_end, level);
        for (var done = 0u; done < ends.count; done += RUN) {
#for i in range(run)
            let node{{ i }} = first_node + member(ends, done + {{ i }}u);
#endfor
#for lane in lanes
            var sum{{ lane }} = identity();
#for i in range(run)
            let partial{{ lane }}_{{ i }} = partials[partial_at(slot, node{{ i }}, {{ lane }}u)];
            if done + {{ i }}u < ends.count { sum{{ lane }} = combine(sum{{ lane }}, partial{{ lane }}_{{ i }}); }
#endfor
            states[{{ lane }}] = combine(states[{{ lane }}], sum{{ lane }});
#endfor
        }
        first_node += nodes;
        nodes /= FAN;
    }
#endif
    return states;
}

fn target_of(key: u32) -> Found {
    return locate(U64(divide(key, params.keys_per_line).remainder, 0u), true);
}

#if "partials" in bound
fn partial_at(slot: Slot, node: u32, lane: u32) -> u32 {
    return node * params.columns + slot.column + min(lane, slot.lanes - 1u) * {{ lane_stride("column") }};
}

#endif
#if "ranges" not in bound
fn visit(first: u32, slots: u32) {
    let slot = find_slot(first, slots);
    let start = slot.group * params.node_entries;
    let end = start + params.node_entries;
    let key = entries[start].x;
    if !slot.present | (key != entries[end - 1u].x) | !target_of(key).inside { return; }
    let states = fold_group(slot, start, end);
#for lane in lanes
    if {{ lane }}u < slot.lanes { partials[partial_at(slot, params.first_node + slot.group, {{ lane }}u)] = states[{{ lane }}]; }
#endfor
}
#else
#include "index/update.wgsl"

fn visit(first: u32, slots: u32) {
    let slot = find_slot(first, slots);
    let start = ranges[slot.group].x;
    let end = ranges[slot.group].y;
    if !slot.present | (start >= min(end, params.entries)) { return; }
    // A key without entries has any range, but not one that starts with that key.
    let key = entries[start].x;
    let found = target_of(key);
    if !found.inside | ((params.by_entry == 0u) & (key != slot.group)) { return; }
    let count = count_from(end - start);
#if "counts" in bound
    // The group goes on in other tiles, so its state is carried over to `settle.wgsl`.
    let folded = fold_group(slot, start, end);
#for lane in lanes
    if {{ lane }}u < slot.lanes {
        let at = slot.carried + found.carried + {{ lane }}u * {{ lane_stride("carried") }};
        var state = folded[{{ lane }}];
        if !count_equal(counts[at], Count()) { state = combine(carried[at], state); }
        carried[at] = state;
        counts[at] = count_add(counts[at], count);
    }
#endfor
#else
    let at = slot.table + found.table;
    let old = {{ "table_read(at, " ~ lane_stride("table") ~ ", slot.lanes)" if t.update.include_self else Row ~ "()" }};
    let folded = fold_group(slot, {{ "end - 1u" if operator.kind.name == "cast" else "start" }}, end);
    table_write(at, {{ lane_stride("table") }}, slot.lanes, {{ Row }}(
#for lane in lanes
        updated(old[{{ lane }}], folded[{{ lane }}], count),
#endfor
    ));
#endif
}
#endif
