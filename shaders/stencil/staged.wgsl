{#
Stores results by way of workgroup memory, for rows that would not be whole stores. A workgroup takes whole strips. A
strip is a set of microtiles whose results are adjacent in the outputs, which are dense.
#}
#include "lib/row.wgsl"

// The results before a strip, or all of them for a strip past the last.
fn strip_start(strip: u32) -> u32 {
    let strips = params.strips;
    let place = divide(strip, strips.per_plane);
    return min(place.quotient * strips.plane_results + place.remainder * strips.strip_results, strips.tile_results);
}

#for y in outputs
#set output = loop.index0
#set rounds = range(key.first_numbers | length) | batch(y.items) | length
// More than is staged, so that a compiler can tell that the constant offsets below need no bounds checks.
const ROOM{{ output }} = ({{ rounds }}u * WORKGROUP + 1u) * {{ y.items }}u + WIDTH;

#if key.stages_states
var<workgroup> staged{{ output }}: array<Folded, ROOM{{ output }}>;
fn stage{{ output }}(at: u32, folded: Folded) { staged{{ output }}[at] = folded; }
fn unstage{{ output }}(at: u32) -> {{ y.element_type }} { return stored{{ output }}(staged{{ output }}[at]); }
#else
var<workgroup> staged{{ output }}: array<{{ y.element_type }}, ROOM{{ output }}>;
fn stage{{ output }}(at: u32, folded: Folded) { staged{{ output }}[at] = stored{{ output }}(folded); }
fn unstage{{ output }}(at: u32) -> {{ y.element_type }} { return staged{{ output }}[at]; }
#endif

fn unstage_run{{ output }}(first: u32, count: u32) -> array<{{ y.element_type }}, {{ y.items }}> {
    return array<{{ y.element_type }}, {{ y.items }}>(
        {% for item in range(y.items) %}unstage{{ output }}(first + min({{ item }}u, count - 1u)), {% endfor %}
    );
}

// Stores the `len` staged results at `start`. Neighbouring invocations store neighbouring words.
fn flush{{ output }}(start: u32, len: u32, invocation: u32) {
    const ITEMS = {{ y.items }}u;
    let word = (start + ITEMS - 1u) / ITEMS + invocation;
    let end_word = (start + len) / ITEMS;
    let first = (0u - start) % ITEMS + invocation % WORKGROUP * ITEMS;
    // Words past the end are made too, from whatever is there, since branches would cost more.
#for round in range(rounds)
    let run{{ round }} = unstage_run{{ output }}(first + {{ round }}u * WORKGROUP * ITEMS, ITEMS);
#endfor
#for round in range(rounds)
    if word + {{ round }}u * WORKGROUP < end_word {
        {{ y.name }}_write((word + {{ round }}u * WORKGROUP) * ITEMS, 1u, ITEMS, run{{ round }});
    }
#endfor
#if y.masked
    // Invocations 0 and 1 store the first and the last word, if those are shared with other workgroups.
    let last = end_word - start / ITEMS;
    let piece = row_piece(start, len, invocation * last * ITEMS, ITEMS, ITEMS);
    if (invocation <= min(last, 1u)) & (piece.count % ITEMS != 0u) {
        {{ y.name }}_write(start + piece.first, 1u, piece.count, unstage_run{{ output }}(piece.first, piece.count));
    }
#endif
}

#endfor
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let group = workgroup_number(id);
    let number = group * params.strips.microtiles_per_workgroup + invocation;
    let start = strip_start(group * params.strips.per_workgroup);
    let end = strip_start((group + 1u) * params.strips.per_workgroup);
    if (invocation < params.strips.microtiles_per_workgroup) & (number < params.microtiles) {
        let microtile = find_microtile(number);
        let folded = fold_microtile(microtile);
        let count = microtile.along[0].results;
#for y in outputs
#set output = loop.index0
#for row in key.rows
        {
            let row = array<u32, RANK>({{ row.coordinates | join(", ") }});
            if has_row(microtile, row) {
                let result = subtract({{ y.name }}_row_start(microtile, row), params.{{ y.name }}.origin + start);
                let at = min(result, VOLUME * WORKGROUP);
#for result in row.results
                if {{ loop.index0 }}u < count { stage{{ output }}(at + {{ loop.index0 }}u, folded[{{ result }}]); }
#endfor
            }
        }
#endfor
#endfor
    }
    workgroupBarrier();
#for y in outputs
    flush{{ loop.index0 }}(params.{{ y.name }}.origin + start, end - start, invocation);
#endfor
}
