{#
The backward pass of a pool. A workgroup owns a box of the output, gathers into it the share of every window that
reaches it, in workgroup memory, and then writes it row by row.

Windows are coloured so that no two of one colour have an input in common. The colours take turns, with a barrier
between them, so each sum is made in a fixed order and without atomics. A slot is one window of each colour, in LANES
planes; the taps of large windows are dealt out to several slots, as pieces. Where there are too many colours for one
sum, they are cut into parts, each of which emits its states. Line 0 varies fastest.
#}
#set t = traversal
#set rank = t.lines | length
#include "backward/placement.wgsl"
#if t.checks
#include "lib/status.wgsl"
#endif
const WORKGROUP = {{ t.workgroup }}u;
const LANES = {{ t.lanes }}u;
const CAPACITY = {{ t.capacity }}u;

var<workgroup> sums: array<Real, CAPACITY>;

// Takes the next digit off `rest`.
#macro digit(name, radix, last=false)
#if last
    let {{ name }} = rest;
#else
    let {{ name }}_split = divide(rest, {{ radix }});
    let {{ name }} = {{ name }}_split.remainder;
    rest = {{ name }}_split.quotient;
#endif
#endmacro
struct Box {
#for i in range(rank)
    corner{{ i }}: u32,
    len{{ i }}: u32,
#if t.lines[i]
    // The corner in the coordinates of windows, and the first window that can reach it.
    start{{ i }}: Count,
    first{{ i }}: u32,
#endif
#endfor
}

#for i in t.plane
#set p = "params.line" ~ i
fn first_reaching{{ i }}(input: Count) -> u32 {
    var distance = count_min(count_excess(input, {{ p }}_reach), {{ p }}_travel);
#if t.lines[i].rule != "sliding"
    distance = count_excess(count_mul(distance, {{ p }}_parts.value), {{ p }}_slack);
#endif
    return count_to_u64(count_divide_up(distance, {{ p }}_distance)).x;
}

#endfor
fn find_box(number: u32) -> Box {
    var box: Box;
    var rest = number;
#for i in range(rank)
#set p = "params.line" ~ i
{{ digit("box" ~ i, p ~ "_boxes", loop.last) }}
    box.corner{{ i }} = box{{ i }} * {{ p }}_box;
    box.len{{ i }} = min({{ p }}_box, {{ p }}_len - box.corner{{ i }});
#if t.lines[i]
    box.start{{ i }} = count_add({{ p }}_tile_start, count_from(box.corner{{ i }}));
    box.first{{ i }} = first_reaching{{ i }}(box.start{{ i }});
#endif
#endfor
    return box;
}

struct Slot {
    present: bool,
#for i in range(rank)
    at{{ i }}: u32,
#endfor
#for i in t.plane
    piece{{ i }}: u32,
#endfor
}

fn find_slot(box: Box, number: u32) -> Slot {
    var slot: Slot;
    var rest = number;
    slot.present = number < params.slots;
#for i in range(rank)
#set p = "params.line" ~ i
#set turns = t.turns[i]
#if turns.pieces
{{ digit("piece" ~ i, p ~ "_pieces") }}
    slot.piece{{ i }} = piece{{ i }};
#endif
{{ digit("at" ~ i, p ~ "_slots", loop.last) }}
#if not t.lines[i]
    slot.at{{ i }} = at{{ i }}{{ " * params.lane_group" if i == t.lane_line }};
    slot.present &= slot.at{{ i }} < box.len{{ i }};
#elif turns.colours == "by_tap"
    slot.at{{ i }} = at{{ i }};
#elif t.lines[i].dilated
    // Windows less than a period apart interleave without meeting.
    let period{{ i }} = divide(at{{ i }}, {{ p }}_period);
    slot.at{{ i }} = box.first{{ i }} + period{{ i }}.quotient * {{ p }}_colours.value * {{ p }}_period.value + period{{ i }}.remainder;
#else
    slot.at{{ i }} = box.first{{ i }} + at{{ i }} * {{ p }}_colours.value;
#endif
#endfor
    return slot;
}

struct Visit {
    present: bool,
    window: Window,
    lanes: u32,
    // Where the plane of the first lane starts in `sums`.
    cell: u32,
#for i in t.plane
    piece{{ i }}: u32,
#endfor
}

// Loads are never skipped, so that they all leave before the first is needed. A missing window reads a present one.
fn find_visit(box: Box, slot: Slot, colour: u32) -> Visit {
    var visit: Visit;
    var at: array<u32, {{ rank }}>;
    var rest = colour;
    visit.present = true;
#for i in range(rank)
#set p = "params.line" ~ i
#set colours = t.turns[i].colours
#if not t.lines[i]
    at[{{ i }}] = box.corner{{ i }} + slot.at{{ i }};
    visit.cell += slot.at{{ i }} * {{ p }}_pitch;
#else
#if colours != "one"
{{ digit("colour" ~ i, p ~ "_colours") }}
#endif
#if colours == "by_tap"
    let tap{{ i }} = count_add({{ p }}_first_tap, count_times({{ p }}_dilation.value, colour{{ i }}));
    let number{{ i }} = first_reaching{{ i }}(count_excess(box.start{{ i }}, tap{{ i }})) + slot.at{{ i }};
#elif colours == "by_window"
    let number{{ i }} = slot.at{{ i }} + colour{{ i }}{{ " * " ~ p ~ "_period.value" if t.lines[i].dilated }};
#else
    let number{{ i }} = slot.at{{ i }};
#endif
    visit.present &= number{{ i }} <= {{ p }}_last_window;
    at[{{ i }}] = min(number{{ i }}, {{ p }}_last_window);
    visit.piece{{ i }} = slot.piece{{ i }};
#endif
#endfor
    visit.window = find_window(at);
#for i in t.plane if t.turns[i].colours == "by_tap"
    visit.present &= count_less(count_add(visit.window.span{{ i }}.start, tap{{ i }}), count_add(box.start{{ i }}, count_from(box.len{{ i }})));
#endfor
#if t.ragged_lanes
    visit.lanes = min(LANES, divide_up(box.len{{ t.lane_line }} - slot.at{{ t.lane_line }}, params.lane_spacing));
#else
    visit.lanes = LANES;
#endif
    return visit;
}

#include "backward/share.wgsl"

// Rows are the stretches of the box that are evenly spaced in the output.
fn write_box(box: Box, origin: u32, invocation: u32) {
#set y = outputs[0]
#set top = t.row_rank - 1
    let row_len = box.len{{ top }} * params.line{{ top }}_pitch;
    for (var number = invocation; number < params.runs; number += WORKGROUP) {
        var rest = number;
        var at = origin;
        var row = 0u;
        var present = true;
{{ digit("run", "params.row_runs", t.row_rank == rank) }}
#for i in range(t.row_rank, rank)
{{ digit("at" ~ i, "params.line" ~ i ~ "_rows", loop.last) }}
        present &= at{{ i }} < box.len{{ i }};
        at += at{{ i }} * params.y_line{{ i }};
        row += at{{ i }} * params.line{{ i }}_pitch;
#endfor
#if y.masked and y.lanes > 1
        // Runs follow the words of the output, so that only those at the ends of a row are shared.
        let start = max(run * {{ y.lanes }}u, at % {{ y.lanes }}u) - at % {{ y.lanes }}u;
        let count = min((run + 1u) * {{ y.lanes }}u - at % {{ y.lanes }}u, row_len) - start;
        let cell = row + start;
#else
        let start = run * {{ y.lanes }}u;
        let count = {{ y.lanes }}u;
        // Spelled so that compilers see an aligned run that needs no bounds check, and load it at once.
        let cell = ((row + start) % CAPACITY) & ~{{ y.lanes - 1 }}u;
#endif
        if present & (start < row_len) {
            y_write(at + start * params.y_line0, 1u, count, array<{{ y.element_type }}, {{ y.lanes }}>(
#for lane in range(y.lanes)
                finish0(State(sums[(cell + {{ lane }}u) % CAPACITY])),
#endfor
            ));
        }
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let group = divide(workgroup_number(id), params.boxes);
    let part = group.quotient;
    if part >= params.parts { return; }
    let box = find_box(group.remainder);
#for start in range(0, t.capacity, t.workgroup) if t.capacity <= 64 * t.workgroup
    sums[({{ start }}u + invocation) % CAPACITY] = Real();
#else
    for (var cell = invocation; cell < CAPACITY; cell += WORKGROUP) { sums[cell] = Real(); }
#endfor

    var valid = true;
    let end = min((part + 1u) * params.colours_per_part, params.colours);
    for (var first_slot = 0u; first_slot < params.slots; first_slot += WORKGROUP) {
        let slot = find_slot(box, first_slot + invocation);
        for (var colour = part * params.colours_per_part; colour < end; colour += {{ t.batch }}u) {
#for turn in range(t.batch)
            var visit{{ turn }}: Visit;
            var share{{ turn }}: Share;
#endfor
            if slot.present {
#for turn in range(t.batch)
                visit{{ turn }} = find_visit(box, slot, colour + {{ turn }}u);
                share{{ turn }} = load_share(visit{{ turn }});
#endfor
            }
#for turn in range(t.batch)
            workgroupBarrier();
            if slot.present & visit{{ turn }}.present { valid &= give(box, visit{{ turn }}, share{{ turn }}); }
#endfor
        }
    }
#if t.checks
    if !valid { note_failure(); }
#endif
    workgroupBarrier();
    write_box(box, params.y_origin + part * params.part_stride{% for i in range(rank) %} + box.corner{{ i }} * params.y_line{{ i }}{% endfor %}, invocation);
}
