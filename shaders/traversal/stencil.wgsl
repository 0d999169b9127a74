{#
Folds short windows that overlap, with every tap unrolled.

An invocation computes a block: a few adjacent results along each line, of which line 0 varies fastest. It loads each
tap once, folds the lines one after another, and shares partial folds between windows as each line's steps say. Taps
outside the tile are loaded from elsewhere in it, and then replaced by the identity.
#}
#set t = traversal
#set rank = t.lines | length
#set items = t.lines[0].volume
#set volume = t.lines[-1].volume
const WORKGROUP = {{ t.workgroup }}u;

#include "stencil/block.wgsl"

{# Averages that can overflow are folded as bare sums, and a block gives its quotients instead of states. #}
#set bare = operator.kind.name == "sum" and operator.terms == "full_range" and not merges and outputs[0].element_type != "State"
#set Folded = "Real" if bare else "State"
#set finishers = ["rounded_average"] if bare else ["finish0", "finish1"]
#include "stencil/fold.wgsl"

{# Calls back for each run along line 0 that holds results, with its offset in `x` and the numbers of its states. #}
#macro each_run(x)
#for first in range(0, volume, items)
#set run = namespace(present="true", at="block." ~ x.name)
#for j in range(1, rank)
#set result = first % t.lines[j].volume // t.lines[j - 1].volume
#if result > 0
#set run.present = run.present ~ " & (" ~ result ~ "u < block.results" ~ j ~ ")"
#set run.at = run.at ~ " + " ~ result ~ "u * params." ~ x.name ~ "_line" ~ j
#endif
#endfor
    if {{ run.present }} {
{{ caller(run.at, range(first, first + items)) }}
    }
#endfor
#endmacro
#if t.staged
#include "stencil/staged.wgsl"
#else
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let index = workgroup_number(id) * WORKGROUP + invocation;
    if index >= params.blocks { return; }
    let block = find_block(index);
    let states = fold_block(block);
#for x in outputs
#set finish = finishers[loop.index0]
#call(at, run) each_run(x)
        {{ x.name }}_write({{ at }}, params.{{ x.name }}_line0, block.results0, array<{{ x.element_type }}, {{ x.items }}>(
            {% for state in run %}{{ finish }}(states[{{ state }}]), {% endfor %}
        ));
#endcall
#endfor
}
#endif
