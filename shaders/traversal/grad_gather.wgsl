{#
The gradient of a pool whose inputs each lie in few windows. An invocation reads each window that can reach its
microtile, and adds the terms in registers. The planner's `gather.rs` lists those windows and terms.
#}
#set key = traversal
#include "pool_grad/share.wgsl"
#include "lib/row.wgsl"

const WORKGROUP = {{ key.workgroup }}u;
const ITEMS = {{ key.items }}u;
const RAGGED_ITEMS = {{ key.ragged_items | lower }};
const RUN_LEN = {{ key.run_len }}u;
const STORE_ITEMS = {{ key.store_items }}u;
// Runs lie along this axis, and each step along it is so many of their elements.
const ROW_AXIS = {{ key.row_axis }}u;
const ROW_PITCH = {{ key.row_pitch }}u;

{# An argument that has a constant for each axis. #}
{% macro each_axis(values) %}array<u32, RANK>({{ values | join(", ") }}){% endmacro %}

struct Microtile {
    // Its first element, and the first window that can reach it. That may lie before the tile, and then wraps around.
    corner: array<u32, RANK>,
    first_window: array<u32, RANK>,
}

fn find_microtile(number: u32) -> Microtile {
    let at = coordinates(number, params.microtiles_along);
    var corner: array<u32, RANK>;
#for width in key.widths
    corner[{{ loop.index0 }}] = at[{{ loop.index0 }}] * {{ width }}u;
#endfor
    var first = corner;
#for axis in key.periodic
    first[{{ axis }}] = params.periods[{{ axis }}].first + at[{{ axis }}] * params.periods[{{ axis }}].step;
#endfor
#for axis in key.searched
    first[{{ axis }}] = first_window_reaching({{ axis }}u, corner[{{ axis }}]);
#endfor
    return Microtile(corner, first);
}

// Loads are never skipped, so that they all leave before the first is needed. A missing window reads a present one.
fn load_window_at(microtile: Microtile, steps: array<u32, RANK>, items: u32) -> Window {
    var at: array<u32, RANK>;
#for axis in range(key.rank)
    at[{{ axis }}] = min(microtile.first_window[{{ axis }}] + steps[{{ axis }}], params.axes[{{ axis }}].last_window);
#endfor
    return load_window(at, items);
}

#if key.share.lp
fn load_inputs(corner: array<u32, RANK>, steps: array<u32, RANK>) -> array<{{ types[operator.input].bits }}, RUN_LEN> {
    var at: array<u32, RANK>;
#for axis in range(key.rank)
    at[{{ axis }}] = min(corner[{{ axis }}] + steps[{{ axis }}], params.axes[{{ axis }}].len - 1u);
#endfor
    return input_read(input_offset(at), params.axes[0].strides.input, min(RUN_LEN, params.axes[0].len - corner[0]));
}

#endif
// How a window lies relative to a microtile.
struct Overlap {
    // Whether the tile has this window.
    present: bool,
    // The index that would name the corner. For a missing window, it is far from every valid index.
    corner_index: u32,
    // Along searched axes, which tap the corner would be, and how many there are.
    corner_tap: array<u32, RANK>,
    taps: array<u32, RANK>,
}

fn find_overlap(microtile: Microtile, steps: array<u32, RANK>, spans: array<Span, RANK>) -> Overlap {
    var overlap: Overlap;
    overlap.present = true;
#for axis in key.searched
    overlap.corner_tap[{{ axis }}] = position_of({{ axis }}u, microtile.corner[{{ axis }}]) - spans[{{ axis }}].start;
    overlap.taps[{{ axis }}] = spans[{{ axis }}].taps;
#endfor
    var digits = overlap.corner_tap;
#for axis in key.pooled
    overlap.present &= microtile.first_window[{{ axis }}] + steps[{{ axis }}] <= params.axes[{{ axis }}].last_window;
    if !INDEX_IN_WINDOW { digits[{{ axis }}] = digit_in_plane({{ axis }}u, microtile.corner[{{ axis }}]); }
#endfor
    overlap.corner_index = select(0x80000000u, index_of(digits), overlap.present);
    return overlap;
}

fn digit_in_plane(axis: u32, input: u32) -> u32 {
    return position_of(axis, input) - params.axes[axis].padding;
}

fn index_of(digits: array<u32, RANK>) -> u32 {
    var index = 0u;
#for axis in key.pooled
    index += digits[{{ axis }}] * params.axes[{{ axis }}].digit_weight;
#endfor
    return index;
}

// Whether a window gives to the element whose digits exceed those of the corner by `digits`.
fn gives_to(overlap: Overlap, index: u32, digits: array<u32, RANK>) -> bool {
#if key.has_indices
    var gives = index - overlap.corner_index == index_of(digits);
#else
    var gives = overlap.present;
#endif
#for axis in key.searched if key.tests_taps
    gives &= overlap.corner_tap[{{ axis }}] + digits[{{ axis }}] < overlap.taps[{{ axis }}];
#endfor
    return gives;
}

fn rounded(sum: Real) -> {{ outputs[0].element_type }} {
    return finish0(State(sum));
}

fn store_run(corner: array<u32, RANK>, steps: array<u32, RANK>, sums: array<Real, RUN_LEN>) {
    var at = corner;
    var present = true;
#for axis in key.outer_axes
    at[{{ axis }}] += steps[{{ axis }}];
    present &= (steps[{{ axis }}] == 0u) | (at[{{ axis }}] < params.axes[{{ axis }}].len);
#endfor
    if !present { return; }
    let start = y_offset(at);
    let row_rest = (params.axes[ROW_AXIS].len - corner[ROW_AXIS]) * ROW_PITCH;
#if key.starts_inside_words
    // Each word of two elements belongs to the run in which it starts. The first half word of a row has none.
    let odd = start % 2u;
    if (odd == 1u) & (corner[ROW_AXIS] == 0u) { y_write(start | 1u, 1u, 1u, array(rounded(sums[0]), 0u)); }
#for first in key.stores
    {
        let piece = row_piece(start, row_rest, {{ first }}u + 2u * odd, 2u, 2u);
        let low = select(sums[{{ first }}], sums[{{ first }} + 1], odd == 1u);
        let high = select(sums[{{ first }} + 1], sums[{{ first }} + 2], odd == 1u);
        let values = array(rounded(low), rounded(high));
        // The mask shows the compiler that the piece lies in one word.
        if piece.count > 0u { y_write((start + piece.first) & ~1u, 1u, piece.count, values); }
    }
#endfor
#else
#for first in key.stores
    if ({{ first }}u == 0u) | ({{ first }}u < row_rest) {
        y_write(start + {{ first }}u, 1u, STORE_ITEMS, array(
#for item in range(key.store_items)
            rounded(sums[{{ first }} + {{ item }}]),
#endfor
        ));
    }
#endfor
#endif
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let number = workgroup_number(id) * WORKGROUP + invocation;
    if number >= params.microtiles { return; }
    let microtile = find_microtile(number);

    var items = ITEMS;
    if RAGGED_ITEMS { items = min(ITEMS, params.axes[0].len - microtile.corner[0]); }
#for window in key.windows
    let window{{ loop.index0 }} = load_window_at(microtile, {{ each_axis(window.steps) }}, items);
#endfor
#for steps in key.runs if key.share.lp
    let inputs{{ loop.index0 }} = load_inputs(microtile.corner, {{ each_axis(steps) }});
#endfor

    var sums: array<array<Real, RUN_LEN>, {{ key.runs | length }}>;
    var valid = true;
#for window in key.windows
    {
        let window = window{{ loop.index0 }};
        let overlap = find_overlap(microtile, {{ each_axis(window.steps) }}, window.spans);
#for item in range(key.items)
        {
            const ITEM = {{ item }}u;
            let share = share_of(window, ITEM);
#if key.has_indices
            let index = index_value(window.index[ITEM]);
#else
            let index = U64();
#endif
#if window.checked
            valid &= named_input(window.spans, index).valid | (ITEM >= items);
#endif
#for term in window.terms
            if gives_to(overlap, index.x, {{ each_axis(term.digits) }}) {
#if key.share.lp
                let input = inputs{{ term.run }}[{{ term.element }} + ITEM];
                sums[{{ term.run }}][{{ term.element }} + ITEM] += lp_term(share, input, window.norm[ITEM]);
#else
                sums[{{ term.run }}][{{ term.element }} + ITEM] += share;
#endif
            }
#endfor
        }
#endfor
    }
#endfor
#if key.checks
    if !valid { note_failure(); }
#endif

#for steps in key.runs
    store_run(microtile.corner, {{ each_axis(steps) }}, sums[{{ loop.index0 }}]);
#endfor
}
