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

{# The body of a function that folds a group into `states`, `length` members at a time. Each of `lanes` is a number or a name. #}
#macro fold_members(length, lanes)
    var ends = ends_of(start, end, 0u);
    for (var done = 0u; done < ends.count; done += {{ length }}u) {
#for i in range(length)
        let row{{ i }} = row_of(slot, entries[member(ends, done + {{ i }}u)].y);
#endfor
#for lane in lanes
#set n = loop.index0
        let run{{ n }} = {{ Run }}({% for i in range(run) %}lane_of(row{{ i % length }}, {{ lane }}), {% endfor %});
        states[{{ n }}] = combine(states[{{ n }}], lift(run{{ n }}, min({{ length }}u, ends.count - done), Count(), Count()));
#endfor
    }
#if "partials" in bound
    var first_node = 0u;
    var nodes = params.entries / FAN;
    for (var level = 1u; ends.inner_start < ends.inner_end; level++) {
        ends = ends_of(ends.inner_start, ends.inner_end, level);
        for (var done = 0u; done < ends.count; done += {{ length }}u) {
#for i in range(length)
            let node{{ i }} = first_node + member(ends, done + {{ i }}u);
#endfor
#for lane in lanes
#set n = loop.index0
            var sum{{ n }} = identity();
#for i in range(length)
            let partial{{ n }}_{{ i }} = partials[partial_at(slot, node{{ i }}, {{ lane }})];
            if done + {{ i }}u < ends.count { sum{{ n }} = combine(sum{{ n }}, partial{{ n }}_{{ i }}); }
#endfor
            states[{{ n }}] = combine(states[{{ n }}], sum{{ n }});
#endfor
        }
        first_node += nodes;
        nodes /= FAN;
    }
#endif
#endmacro

fn lane_of(row: {{ Row }}, lane: u32) -> Input {
    var element = row[0];
#for i in range(1, t.lanes)
    element = select(element, row[{{ i }}], lane == {{ i }}u);
#endfor
    return element;
}

fn fold_group(slot: Slot, start: u32, end: u32) -> {{ States }} {
    var states = {{ States }}({{ (["identity()"] * t.lanes) | join(", ") }});
{{ fold_members(run, lanes) }}
    return states;
}

{#
The shrunk sums of "lib/total.wgsl" would crowd the loads out of the registers. So only the plain sums of `fold_group` are
used, which makes the others dead code, and the rare lane that is not finite is folded again by itself.
#}
#set refolds = operator.kind.name == "sum" and operator.terms == "full_range"
#if refolds
fn fold_lane(slot: Slot, start: u32, end: u32, lane: u32) -> State {
    var states = array<State, 1>(identity());
{{ fold_members(1, ["lane"]) }}
    return states[0];
}

#endif
{# Replaces each of `results` whose `part` is not finite. FXC cannot index them by a variable, so each lane is named. #}
#macro refold(part, replacement)
    let witness = {% for lane in lanes %}{{ " + " if not loop.first }}results[{{ lane }}]{{ part }}{% endfor %};
    for (var lane = select(0u, LANES, value_is_finite(witness)); lane < LANES; lane++) {
        var result = results[0];
#for i in range(1, t.lanes)
        if lane == {{ i }}u { result = results[{{ i }}]; }
#endfor
        if !value_is_finite(result{{ part }}) { result = {{ replacement }}; }
#for i in lanes
        if lane == {{ i }}u { results[{{ i }}] = result; }
#endfor
    }
#endmacro
// For a later pass.
fn group_states(slot: Slot, start: u32, end: u32) -> {{ States }} {
    var results = fold_group(slot, start, end);
#if refolds
#for lane in lanes
    results[{{ lane }}].sum = total_of(results[{{ lane }}].sum.plain);
#endfor
{{ refold(".sum.plain", "fold_lane(slot, start, end, lane)") }}
#endif
    return results;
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
    let states = group_states(slot, start, end);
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
    let folded = group_states(slot, start, end);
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
#if refolds
    var results = array<Value, LANES>({% for lane in lanes %}plain_update(old[{{ lane }}], folded[{{ lane }}].sum.plain, count), {% endfor %});
{{ refold("", "new_value(lane_of(old, lane), fold_lane(slot, start, end, lane), count)") }}
#endif
    table_write(at, {{ lane_stride("table") }}, slot.lanes, {{ Row }}(
#for lane in lanes
#if refolds
        output_of(results[{{ lane }}]),
#else
        updated(old[{{ lane }}], folded[{{ lane }}], count),
#endif
#endfor
    ));
#endif
}
#endif
