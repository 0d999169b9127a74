{#
Walks a box of slots for one pass of an index operation; each pass is a file in `index/` that defines `visit`.

A slot is ITEMS elements that share one index. An invocation takes BATCH turns, WORKGROUP apart. A tile addresses only
a span of the indexed dimensions, and leaves the indices outside it to other tiles. Axis 0 varies fastest.
#}
#from "lib/convert.wgsl" import to_i64
#set t = traversal
#set bound = operands | map(attribute="name") | list
#set bits = types[operator.input].bits
#set Row = "array<" ~ bits ~ ", ITEMS>"
#macro item_stride(name)
params.{{ name }}_axis0
#endmacro
{# Every index is requested before the first is used. #}
#macro look_up()
#for i in range(t.batch * t.bundle)
    var slot{{ i }} = nth_slot(first, {{ i }}u, end);
    let index{{ i }} = index_of(slot{{ i }});
#endfor
#for i in range(t.batch * t.bundle)
    let found{{ i }} = find(index{{ i }});
#if t.skewed
    slot{{ i }} = skewed(slot{{ i }}, {{ "slot" ~ i ~ ".y" if "y" in bound else "slot" ~ i ~ ".table + found" ~ i ~ ".table" }});
#endif
#endfor
#endmacro
#macro check_all()
    if {% for i in range(t.batch * t.bundle) %}{{ " | " if not loop.first }}found{{ i }}.bad{% endfor %} { note_bad_indices(first, end); }
#endmacro
const WORKGROUP = {{ t.workgroup }}u;
const ITEMS = {{ t.items }}u;
const BATCH = {{ t.batch }}u;

#if "status" in bound
#include "lib/status.wgsl"
#endif

// Slots from `end` on repeat the last, so that loads need no branch.
struct Slot {
    present: bool,
    number: u32,
    items: u32,
#for axis in range(t.rank)
    axis{{ axis }}: u32,
#endfor
#for name in t.offsets
    {{ name }}: u32,
#endfor
}

fn find_slot(number: u32, end: u32) -> Slot {
    var slot: Slot;
    slot.present = number < end;
    slot.number = min(number, end - 1u);
    var rest = slot.number;
#for axis in range(t.rank - 1)
    let split{{ axis }} = divide(rest, params.axis{{ axis }}_steps);
    slot.axis{{ axis }} = split{{ axis }}.remainder;
    rest = split{{ axis }}.quotient;
#endfor
    slot.axis{{ t.rank - 1 }} = rest;
    slot.items = {{ "params.lines" if t.lines else "ITEMS" }};
    slot.axis0 *= slot.items;
#if t.ragged
    slot.items = min(slot.items, params.item_axis_len - slot.axis0);
#endif
#for name in t.offsets
    slot.{{ name }} = params.{{ name }}.origin{% for axis in range(t.rank) %} + slot.axis{{ axis }} * params.{{ name }}_axis{{ axis }}{% endfor %};
#endfor
    return slot;
}

fn nth_slot(first: u32, nth: u32, end: u32) -> Slot {
    const BUNDLED = {{ t.bundle }}u;
    return find_slot((first + nth / BUNDLED * WORKGROUP) * BUNDLED + nth % BUNDLED, end);
}

#if t.skewed
// Moves the slots of a row back so that they write whole words from `output` on, and only its two ends are masked.
fn skewed(given: Slot, output: u32) -> Slot {
    var slot = given;
    let skew = output % {{ 4 // types[operator.input].size }}u;
    let start = max(slot.axis0, skew) - skew;
    let first = min(start, params.item_axis_len - 1u);
    slot.present &= start == first;
    slot.items = min(slot.axis0 + ITEMS - skew, params.item_axis_len) - first;
#for name in t.offsets
    slot.{{ name }} -= (slot.axis0 - first) * params.{{ name }}_axis0;
#endfor
    return slot;
}

#endif
// What an index names. The offsets add to those of its slot, and are 0 unless it is inside the span.
struct Found {
    inside: bool,
    ignored: bool,
    bad: bool,
#for name in t.addressed
    {{ name }}: u32,
#endfor
}

fn locate(place: U64, wanted: bool) -> Found {
    var found: Found;
    found.inside = wanted;
    var rest = place;
#for axis in range(t.span_rank)
#set span = "params.span" ~ axis
#set digit = "rest" if loop.last else "split" ~ axis ~ ".remainder"
#if not loop.last
    let split{{ axis }} = u64_divide(rest, {{ span }}_whole);
    rest = split{{ axis }}.quotient;
#endif
#if t.short
    let along{{ axis }} = U64({{ digit }}.x - {{ span }}_first.x, 0u);
    found.inside &= along{{ axis }}.x < {{ span }}_len.x;
#else
    let along{{ axis }} = u64_sub({{ digit }}, {{ span }}_first);
    found.inside &= u64_less(along{{ axis }}, {{ span }}_len);
#endif
#endfor
#for name in t.addressed
    found.{{ name }} = select(0u, {% for axis in range(t.span_rank) %}{{ " + " if not loop.first }}along{{ axis }}.x * params.{{ name }}_span{{ axis }}{% endfor %}, found.inside);
#endfor
    return found;
}

#if t.index
fn index_of(slot: Slot) -> U64 {
    let stored = index_read(slot.index, 0u, 1u)[0];
    return {{ to_i64(t.index, "stored") }};
}

// In row-major order, among the indices as they were given.
fn position_of(slot: Slot) -> U64 {
    var position = params.position_origin;
#for axis in range(t.rank)
    position = u64_add(position, u64_mul(params.position_axis{{ axis }}, U64(slot.axis{{ axis }}, 0u)));
#endfor
    return position;
}

fn find(value: U64) -> Found {
#if t.short
    let sign = u64_from_i32(bitcast<i32>(value.x)).y;
    let place = U64(value.x + (sign & params.wrap.x), 0u);
    let good = (value.y == sign) & (place.x < params.len.x);
#else
    let place = select(value, u64_add(value, params.wrap), value.y >= 0x80000000u);
    let good = u64_less(place, params.len);
#endif
    let ignored = {{ "all(value == params.ignore)" if t.ignores else "false" }};
    var found = locate(place, good & !ignored);
    found.ignored = ignored;
    found.bad = !good & !ignored;
    return found;
}

#if t.pass in ["check", "search", "gather", "claim", "keys"]
// Reads the indices again, which leaves their registers free while all is well.
fn note_bad_indices(first: u32, end: u32) {
    for (var nth = 0u; nth < BATCH * {{ t.bundle }}u; nth++) {
        let slot = nth_slot(first, nth, end);
        let index = index_of(slot);
        if slot.present & find(index).bad { note_bad_index(position_of(slot), index, params.first_round_done != 0u); }
    }
}

#endif
#endif
#include "index/" ~ t.pass ~ ".wgsl"

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
#if t.lines
    let split = divide(workgroup_number(id), params.pieces);
    if split.quotient < params.slots { visit(split.quotient, split.remainder, invocation); }
#else
    visit(workgroup_number(id) * WORKGROUP * BATCH + invocation, params.slots);
#endif
}
