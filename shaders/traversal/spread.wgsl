{#
The backward pass of any pool. A workgroup owns a box of the output, and gathers into it, in workgroup memory, the share
of every window that reaches it.

Windows are coloured so that no two of one colour have an input in common. The colours take turns, with a barrier
between them, so each sum is made in a fixed order and without atomics. A slot is one window of each colour; the taps
of large windows are dealt out to several slots, as pieces. Where there are too many colours for one sum, they are cut
into parts, each of which emits its states. Line 0 varies fastest.
#}
#set t = traversal
#set rank = t.lines | length
#include "backward/placement.wgsl"
#include "backward/share.wgsl"
#if t.checks
#include "lib/status.wgsl"
#endif
const WORKGROUP = {{ t.workgroup }}u;

var<workgroup> sums: array<Real, {{ t.capacity }}>;

#set lines = range(rank) | list
#for radix, counted in [("boxes", lines), ("box", lines), ("slots", lines), ("pieces", t.plane), ("colours", t.plane)]
fn by_{{ radix }}(number: u32) -> array<u32, {{ rank }}> {
    var digits: array<u32, {{ rank }}>;
    var rest = Division(number, 0u);
#for i in counted | sort
    rest = {{ "Division(0u, rest.quotient)" if loop.last else "divide(rest.quotient, params.line" ~ i ~ "_" ~ radix ~ ")" }};
    digits[{{ i }}] = rest.remainder;
#endfor
    return digits;
}

#endfor
// Adds the share of one window, or of one piece of it, and returns whether its index is valid.
fn give(box: array<u32, {{ rank }}>, slot_number: u32, turn: u32) -> bool {
    let split = {{ "Division(slot_number, 0u)" if t.indices else "divide(slot_number, params.pieces)" }};
    let slot = by_slots(split.quotient);
    let piece = by_pieces(split.remainder);
    let colour = by_colours(turn);
    var at: array<u32, {{ rank }}>;
    var cell = 0u;
#for i in range(rank)
#set p = "params.line" ~ i
    let corner{{ i }} = box[{{ i }}] * {{ p }}_box.value;
    let len{{ i }} = min({{ p }}_box.value, {{ p }}_len - corner{{ i }});
#if not t.lines[i]
    if slot[{{ i }}] >= len{{ i }} { return true; }
    at[{{ i }}] = corner{{ i }} + slot[{{ i }}];
    cell += slot[{{ i }}] * {{ p }}_pitch;
#else
    let start{{ i }} = count_add({{ p }}_tile_start, count_from(corner{{ i }}));
    let end{{ i }} = count_add(start{{ i }}, count_from(len{{ i }}));
#if t.by_tap[i]
    // The box is shorter than the dilation, so a window has one tap in it, which is its colour.
    let tap{{ i }} = count_add({{ p }}_first_tap, count_times({{ p }}_dilation.value, colour[{{ i }}]));
    at[{{ i }}] = first_reaching{{ i }}(count_excess(start{{ i }}, tap{{ i }})) + slot[{{ i }}];
#elif not t.lines[i].dilated
    at[{{ i }}] = first_reaching{{ i }}(start{{ i }}) + slot[{{ i }}] * {{ p }}_colours.value + colour[{{ i }}];
#else
    // Dilated windows less than a period apart interleave without meeting.
    let period{{ i }} = divide(slot[{{ i }}], {{ p }}_period);
    at[{{ i }}] = first_reaching{{ i }}(start{{ i }}) + (period{{ i }}.quotient * {{ p }}_colours.value + colour[{{ i }}]) * {{ p }}_period.value + period{{ i }}.remainder;
#endif
    if at[{{ i }}] > {{ p }}_last_window { return true; }
#endif
#endfor
    let window = find_window(at);
#for i in t.plane if t.by_tap[i]
    if !count_less(count_add(window.span{{ i }}.start, tap{{ i }}), end{{ i }}) { return true; }
#endfor
    let share = load_share(window, 1u);
    let grad = grad_of(window, share, 0u);
#if t.indices
    let named = named_input(window, index_value(share.index[0]));
    var inside = named.valid;
#for i in t.plane
    let offset{{ i }} = count_sub(named.at{{ i }}, start{{ i }});
    inside &= count_less(offset{{ i }}, count_from(len{{ i }}));
    cell += count_to_u64(offset{{ i }}).x * params.line{{ i }}_pitch;
#endfor
    if inside { sums[cell] += grad; }
    return named.valid;
#else
#for i in t.plane
#set p = "params.line" ~ i
    let skipped{{ i }} = taps_before{{ i }}(window.span{{ i }}, start{{ i }});
    let taps{{ i }} = count_to_u64(count_sub(taps_before{{ i }}(window.span{{ i }}, end{{ i }}), skipped{{ i }})).x;
    let first{{ i }} = count_to_u64(count_sub(count_add(window.span{{ i }}.start, count_mul(skipped{{ i }}, {{ p }}_dilation.value)), start{{ i }})).x;
#endfor
#for i in t.plane | reverse
    for (var step{{ i }} = piece[{{ i }}]; step{{ i }} < taps{{ i }}; step{{ i }} += params.line{{ i }}_pieces.value) {
        let offset{{ i }} = first{{ i }} + step{{ i }} * count_to_u64(params.line{{ i }}_dilation.value).x;
#endfor
        let tapped = cell{% for i in t.plane %} + offset{{ i }} * params.line{{ i }}_pitch{% endfor %};
#if t.share is mapping
        let input = window.input{% for i in t.plane %} + (corner{{ i }} + offset{{ i }}) * params.input_line{{ i }}{% endfor %};
        sums[tapped] += lp_term(grad, input_read(input, 0u, 1u)[0], share.norm[0]);
#else
        sums[tapped] += grad;
#endif
    {{ "}" * t.plane | length }}
    return true;
#endif
}

// Returns 1 if it met a bad index. That is not a `bool`, which FXC can lose on its way round a loop.
fn take_turn(box: array<u32, {{ rank }}>, turn: u32, invocation: u32) -> u32 {
    var failed = 0u;
    for (var slot = invocation; slot < params.slots; slot += WORKGROUP) {
        failed |= u32(!give(box, slot, turn));
    }
    return failed;
}

fn flush(box: array<u32, {{ rank }}>, origin: u32, invocation: u32) {
    let corner = origin{% for i in lines %} + box[{{ i }}] * params.line{{ i }}_box.value * params.y_line{{ i }}{% endfor %};
    for (var cell = invocation; cell < params.cells; cell += WORKGROUP) {
        let offsets = by_box(cell);
        let at = corner{% for i in lines %} + offsets[{{ i }}] * params.y_line{{ i }}{% endfor %};
        if true{% for i in lines %} & (box[{{ i }}] * params.line{{ i }}_box.value + offsets[{{ i }}] < params.line{{ i }}_len){% endfor %} {
            y_write(at, 1u, 1u, array(finish0(State(sums[cell]))));
        }
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let group = divide(workgroup_number(id), params.boxes);
    let part = group.quotient;
    if part >= params.parts { return; }
    let box = by_boxes(group.remainder);
#set cleared = [4, t.capacity // t.workgroup] | min
    for (var first = invocation; first < params.cells; first += {{ cleared }}u * WORKGROUP) {
#for i in range(cleared)
        sums[first + {{ i }}u * WORKGROUP] = Real();
#endfor
    }
    var failed = 0u;
    let end = min((part + 1u) * params.colours_per_part, params.colours);
    for (var colour = part * params.colours_per_part; colour < end; colour++) {
        workgroupBarrier();
        failed |= take_turn(box, colour, invocation);
    }
#if t.checks
    if failed != 0u { note_failure(); }
#endif
    workgroupBarrier();
    flush(box, params.y.origin + part * params.part_stride, invocation);
}
