{#
The gradient of any pool. A workgroup has a cell in its memory for each input of a box, and adds to the cells the share
of every window that reaches the box, one colour at a time. The planner's `scatter.rs` explains the terms.
#}
#set key = traversal
#include "pool_grad/share.wgsl"

const WORKGROUP = {{ key.workgroup }}u;

var<workgroup> cells: array<Real, {{ key.capacity }}>;

struct Box {
    corner: array<u32, RANK>,
    // Boxes at the end of the tile are shorter than the others.
    len: array<u32, RANK>,
}

fn find_box(number: u32) -> Box {
    let at = coordinates(number, params.boxes_along);
    var box: Box;
#for axis in range(key.rank)
    box.corner[{{ axis }}] = at[{{ axis }}] * params.box_lens[{{ axis }}].value;
    box.len[{{ axis }}] = min(params.box_lens[{{ axis }}].value, params.axes[{{ axis }}].len - box.corner[{{ axis }}]);
#endfor
    return box;
}

// Here and below, `in_box` counts from the corner of the box.
fn cell_of(in_box: array<u32, RANK>) -> u32 {
    var cell = 0u;
#for axis in range(key.rank)
    cell += in_box[{{ axis }}] * params.box_axes[{{ axis }}].pitch;
#endfor
    return cell;
}

fn in_tile(box: Box, in_box: array<u32, RANK>) -> array<u32, RANK> {
    var at = box.corner;
#for axis in range(key.rank)
    at[{{ axis }}] += in_box[{{ axis }}];
#endfor
    return at;
}

// Along one axis, the `nth` window of a colour among those that reach the box.
fn window_in_turn(axis: u32, corner: u32, colour: u32, nth: u32) -> u32 {
    let first = first_window_reaching(axis, corner);
    let colours = params.colours_along[axis].value;
    if !DILATED { return first + nth * colours + colour; }
    let period = params.box_axes[axis].period;
    let periods = divide(nth, period);
    return first + (periods.quotient * colours + colour) * period.value + periods.remainder;
}

// Where windows are coloured by tap, the distance from the start of a window to the tap of this colour.
fn tap_of_colour(axis: u32, colour: u32) -> Count {
    return count_add(params.box_axes[axis].first_tap, count_times(params.axes[axis].dilation.value, colour));
}

// As `window_in_turn`, for such windows.
fn window_by_tap(axis: u32, corner: u32, colour: u32, nth: u32) -> u32 {
    let start = count_excess(position_of(axis, corner), tap_of_colour(axis, colour));
    return first_window_after(axis, count_excess(start, params.axes[axis].origin)) + nth;
}

#if key.has_indices
// Adds the window's gradient to the input that its index names, and returns whether the index is valid.
fn add_share(box: Box, window: Window, plane: array<u32, RANK>, teammate: u32) -> bool {
    let named = named_input(window.spans, index_value(window.index[0]));
    var in_box = plane;
    var inside = named.valid;
#for axis in key.pooled
    {
        const AXIS = {{ axis }}u;
        let offset = count_sub(named.position[AXIS], position_of(AXIS, box.corner[AXIS]));
        inside &= count_less(offset, count_from(box.len[AXIS]));
        in_box[AXIS] = count_low_word(offset);
    }
#endfor
    let share = share_of(window, 0u);
    if inside { cells[cell_of(in_box)] += share; }
    return named.valid;
}
#else
// The taps that a window has in the box along one axis. This invocation starts with the one numbered `own`.
struct Taps {
    first_in_box: u32,
    count: u32,
    own: u32,
}

fn taps_in_box(axis: u32, span: Span, corner: u32, len: u32, own: u32) -> Taps {
    let start = position_of(axis, corner);
    let skipped = taps_before(axis, span, start);
    let count = count_sub(taps_before(axis, span, count_add(start, count_from(len))), skipped);
    let first = count_add(span.start, count_mul(skipped, params.axes[axis].dilation.value));
    return Taps(count_low_word(count_sub(first, start)), count_low_word(count), own);
}

struct Terms {
    box: Box,
    window: Window,
    share: Real,
    taps: array<Taps, RANK>,
}

// `add_termsN` loops over the taps along N pooled axes.
fn add_terms0(terms: Terms, in_box: array<u32, RANK>) {
#if key.share.lp
    let input = input_read(input_offset(in_tile(terms.box, in_box)), 0u, 1u)[0];
    cells[cell_of(in_box)] += lp_term(terms.share, input, terms.window.norm[0]);
#else
    cells[cell_of(in_box)] += terms.share;
#endif
}

#for axis in key.pooled
fn add_terms{{ loop.index }}(terms: Terms, outer: array<u32, RANK>) {
    const AXIS = {{ axis }}u;
    let taps = terms.taps[AXIS];
    for (var tap = taps.own; tap < taps.count; tap += params.team_along[AXIS].value) {
        var in_box = outer;
        in_box[AXIS] = taps.first_in_box + tap * count_low_word(params.axes[AXIS].dilation.value);
        add_terms{{ loop.index0 }}(terms, in_box);
    }
}

#endfor
// Adds the window's share to this invocation's taps. There is no index that could be invalid.
fn add_share(box: Box, window: Window, plane: array<u32, RANK>, teammate: u32) -> bool {
    let own = coordinates(teammate, params.team_along);
    var taps: array<Taps, RANK>;
#for axis in key.pooled
    {
        const AXIS = {{ axis }}u;
        taps[AXIS] = taps_in_box(AXIS, window.spans[AXIS], box.corner[AXIS], box.len[AXIS], own[AXIS]);
    }
#endfor
    add_terms{{ key.pooled | length }}(Terms(box, window, share_of(window, 0u), taps), plane);
    return true;
}
#endif

// A task is what one invocation of a team does for one window. This returns false if that has a bad index.
fn run_task(box: Box, colour: array<u32, RANK>, task: u32) -> bool {
    var team = Division(task, 0u);
    if !HAS_INDICES { team = divide(task, params.team); }
    let nth = coordinates(team.quotient, params.windows_along);
    var at = in_tile(box, nth);
#for axis in key.batch
    if nth[{{ axis }}] >= box.len[{{ axis }}] { return true; }
#endfor
#for axis in key.in_turn
    at[{{ axis }}] = window_in_turn({{ axis }}u, box.corner[{{ axis }}], colour[{{ axis }}], nth[{{ axis }}]);
#endfor
#for axis in key.by_tap
    at[{{ axis }}] = window_by_tap({{ axis }}u, box.corner[{{ axis }}], colour[{{ axis }}], nth[{{ axis }}]);
#endfor
#for axis in key.pooled
    if at[{{ axis }}] > params.axes[{{ axis }}].last_window { return true; }
#endfor
#for axis in key.by_tap
    {
        // If this tap is past the box, the window belongs to an earlier colour or to none.
        const AXIS = {{ axis }}u;
        let tap = count_add(sliding_span(AXIS, at[AXIS]).start, tap_of_colour(AXIS, colour[AXIS]));
        if !count_less(tap, position_of(AXIS, box.corner[AXIS] + box.len[AXIS])) { return true; }
    }
#endfor
    return add_share(box, load_window(at, 1u), nth, team.remainder);
}

// Returns 1 if it met a bad index. That is not a `bool`, which FXC can lose on its way round a loop.
fn add_colour(box: Box, number: u32, invocation: u32) -> u32 {
    let colour = coordinates(number, params.colours_along);
    var failed = 0u;
    for (var task = invocation; task < params.tasks; task += WORKGROUP) {
        failed |= u32(!run_task(box, colour, task));
    }
    return failed;
}

fn store_box(box: Box, split: u32, invocation: u32) {
    for (var cell = invocation; cell < params.cells; cell += WORKGROUP) {
        let in_box = coordinates(cell, params.box_lens);
        var present = true;
#for axis in range(key.rank)
        present &= in_box[{{ axis }}] < box.len[{{ axis }}];
#endfor
        let at = y_offset(in_tile(box, in_box)) + split * params.split_stride;
        if present { y_write(at, 1u, 1u, array(finish0(State(cells[cell])))); }
    }
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let number = divide(workgroup_number(id), params.boxes);
    let split = number.quotient;
    if split >= params.splits { return; }
    let box = find_box(number.remainder);

    for (var first = invocation; first < params.cells; first += {{ key.cleared_at_once }}u * WORKGROUP) {
#for i in range(key.cleared_at_once)
        cells[first + {{ i }}u * WORKGROUP] = Real();
#endfor
    }
    var failed = 0u;
    let end = min((split + 1u) * params.colours_per_split, params.colours);
    for (var colour = split * params.colours_per_split; colour < end; colour++) {
        workgroupBarrier();
        failed |= add_colour(box, colour, invocation);
    }
#if key.checks
    if failed != 0u { note_failure(); }
#endif
    workgroupBarrier();
    store_box(box, split, invocation);
}
