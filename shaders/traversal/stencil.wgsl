{#
Folds short windows with every tap unrolled; src/plan/strategy/stencil/mod.rs has a sketch.

An invocation finds its microtile, folds it, and stores its results row by row. What it holds while it folds is up to
"stencil/states.wgsl" or "stencil/average.wgsl". Each defines a `Partial` for "stencil/fold.wgsl", and

    fn fold_microtile(microtile: Microtile) -> array<Folded, VOLUME>
    fn stored0(folded: Folded), which gives the element of the first output, and stored1 if there is a second
#}
#set key = traversal
const WORKGROUP = {{ key.workgroup }}u;
const RANK = {{ key.axes | length }}u;
// The results of a microtile along axis 0, and in all.
const WIDTH = {{ key.axes[0].width }}u;
const VOLUME = {{ key.rows | length }}u * WIDTH;

#include "stencil/microtile.wgsl"
#include "stencil/fold.wgsl"
#if key.partial == "bare_sum"
#include "stencil/average.wgsl"
#else
#include "stencil/states.wgsl"
#endif

#if key.staged
#include "stencil/staged.wgsl"
#else
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let number = workgroup_number(id) * WORKGROUP + invocation;
    if number >= params.microtiles { return; }
    let microtile = find_microtile(number);
    let folded = fold_microtile(microtile);
    let count = microtile.along[0].results;
#for y in outputs
#set output = loop.index0
#for row in key.rows
    {
        let row = array<u32, RANK>({{ row.coordinates | join(", ") }});
        if has_row(microtile, row) {
            let at = {{ y.name }}_row_start(microtile, row);
            {{ y.name }}_write(at, params.axes[0].strides.{{ y.name }}, count, array<{{ y.element_type }}, WIDTH>(
                {% for result in row.results %}stored{{ output }}(folded[{{ result }}]), {% endfor %}
            ));
        }
    }
#endfor
#endfor
}
#endif
