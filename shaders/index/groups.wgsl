{#
Folds the sources of each run of sorted entries that have one key.

So that a long group costs no invocation much, a tree of partial results is built first, level by level: a node holds
the state of FAN aligned entries or nodes below it, if they all have one key. A group then takes whole nodes from the
highest level that it can, and only its two ends from each level below.
#}
#set States = "array<State, ITEMS>"
#set items = range(t.items)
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
    return source_read(slot.source + payload, {{ item_stride("source") }}, slot.items);
#else
    return {{ Row }}(payload);
#endif
}

{# The body of a function that folds a group into `states`, `length` members at a time. Each of `items` is a number or a name. #}
#macro fold_members(length, items)
    var ends = ends_of(start, end, 0u);
    for (var done = 0u; done < ends.count; done += {{ length }}u) {
#for i in range(length)
        let row{{ i }} = row_of(slot, entries[member(ends, done + {{ i }}u)].y);
#endfor
#for item in items
#set n = loop.index0
        let run{{ n }} = {{ Run }}({% for i in range(run) %}item_of(row{{ i % length }}, {{ item }}), {% endfor %});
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
#for item in items
#set n = loop.index0
            var sum{{ n }} = identity();
#for i in range(length)
            let partial{{ n }}_{{ i }} = partials[partial_at(slot, node{{ i }}, {{ item }})];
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

fn item_of(row: {{ Row }}, item: u32) -> Input {
    var element = row[0];
#for i in range(1, t.items)
    element = select(element, row[{{ i }}], item == {{ i }}u);
#endfor
    return element;
}

fn fold_group(slot: Slot, start: u32, end: u32) -> {{ States }} {
    var states = {{ States }}({{ (["identity()"] * t.items) | join(", ") }});
{{ fold_members(run, items) }}
    return states;
}

{#
The shrunk sums of "lib/total.wgsl" would crowd the loads out of the registers. So only the plain sums of `fold_group` are
used, which makes the others dead code, and the rare item that is not finite is folded again by itself.
#}
#set refolds = operator.kind.name == "sum" and operator.terms == "full_range"
#if refolds
fn fold_item(slot: Slot, start: u32, end: u32, item: u32) -> State {
    var states = array<State, 1>(identity());
{{ fold_members(1, ["item"]) }}
    return states[0];
}

#endif
{# Replaces each of `results` whose `part` is not finite. FXC cannot index them by a variable, so each item is named. #}
#macro refold(part, replacement)
    let witness = {% for item in items %}{{ " + " if not loop.first }}results[{{ item }}]{{ part }}{% endfor %};
    for (var item = select(0u, ITEMS, value_is_finite(witness)); item < ITEMS; item++) {
        var result = results[0];
#for i in range(1, t.items)
        if item == {{ i }}u { result = results[{{ i }}]; }
#endfor
        if !value_is_finite(result{{ part }}) { result = {{ replacement }}; }
#for i in items
        if item == {{ i }}u { results[{{ i }}] = result; }
#endfor
    }
#endmacro
// For a later pass.
fn group_states(slot: Slot, start: u32, end: u32) -> {{ States }} {
    var results = fold_group(slot, start, end);
#if refolds
#for item in items
    results[{{ item }}].sum = total_of(results[{{ item }}].sum.plain);
#endfor
{{ refold(".sum.plain", "fold_item(slot, start, end, item)") }}
#endif
    return results;
}

fn target_of(key: u32) -> Found {
    return locate(U64(divide(key, params.keys_per_line).remainder, 0u), true);
}

#if "partials" in bound
fn partial_at(slot: Slot, node: u32, item: u32) -> u32 {
    return node * params.columns + slot.column + min(item, slot.items - 1u) * {{ item_stride("column") }};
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
#for item in items
    if {{ item }}u < slot.items { partials[partial_at(slot, params.first_node + slot.group, {{ item }}u)] = states[{{ item }}]; }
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
#for item in items
    if {{ item }}u < slot.items {
        let at = slot.carried + found.carried + {{ item }}u * {{ item_stride("carried") }};
        var state = folded[{{ item }}];
        if !count_equal(counts[at], Count()) { state = combine(carried[at], state); }
        carried[at] = state;
        counts[at] = count_add(counts[at], count);
    }
#endfor
#else
    let at = slot.table + found.table;
    let old = {{ "table_read(at, " ~ item_stride("table") ~ ", slot.items)" if t.update.include_self else Row ~ "()" }};
    let folded = fold_group(slot, {{ "end - 1u" if operator.kind.name == "cast" else "start" }}, end);
#if refolds
    var results = array<Value, ITEMS>({% for item in items %}plain_update(old[{{ item }}], folded[{{ item }}].sum.plain, count), {% endfor %});
{{ refold("", "new_value(item_of(old, item), fold_item(slot, start, end, item), count)") }}
#endif
    table_write(at, {{ item_stride("table") }}, slot.items, {{ Row }}(
#for item in items
#if refolds
        output_of(results[{{ item }}]),
#else
        updated(old[{{ item }}], folded[{{ item }}], count),
#endif
#endfor
    ));
#endif
}
#endif
