{#
The backward pass of a pool whose inputs each lie in few windows, with every term unrolled.

An invocation owns a block of the output: a few elements along each line, of which line 0 varies fastest. It reads each
window that can reach the block once, and keeps the sums in registers. Along a fixed line a block is whole strides, so
the planner knows which window covers which element; along the others the kernel finds out.

A run is the part of a block that is adjacent in the output. Where runs start in the middle of a word, a block has one
more element than it owns, and stores the words that start in it.
#}
#set t = traversal
#set rank = t.lines | length
#set y = outputs[0]
#set items = operands[0].items
#set top = t.run_rank - 1
#include "backward/placement.wgsl"
#include "backward/share.wgsl"
#if t.checks
#include "lib/status.wgsl"
#endif

{# The coordinate of an element, counted as windows are. #}
{% macro coordinate(i, element) -%}
(params.line{{ i }}_tile_start + corner{{ i }} + {{ element }}u)
{%- endmacro %}

{% macro run_offset(x, run) -%}
params.{{ x }}.origin{% for i in range(rank) %} + min(corner{{ i }} + {{ run.at[i] }}u, params.line{{ i }}_len - 1u) * params.{{ x }}_line{{ i }}{% endfor %}
{%- endmacro %}

fn rounded(sum: Real) -> Output0 {
    return finish0(State(sum));
}

@compute @workgroup_size({{ t.workgroup }})
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    var rest = Division(workgroup_number(id) * {{ t.workgroup }}u + invocation, 0u);
    if rest.quotient >= params.blocks { return; }
#for line in t.blocking
#set i = loop.index0
    rest = {{ "Division(0u, rest.quotient)" if loop.last else "divide(rest.quotient, params.line" ~ i ~ "_blocks)" }};
    let corner{{ i }} = rest.remainder * {{ line.width }}u;
#if not t.lines[i]
    let first{{ i }} = corner{{ i }};
#elif line.fixed
    let first{{ i }} = params.line{{ i }}_first_window + rest.remainder * params.line{{ i }}_block_windows;
#else
    let first{{ i }} = first_reaching{{ i }}({{ coordinate(i, 0) }});
#endif
#endfor

    // Loads are never skipped, so that they all leave before the first is needed. A missing window reads a present one.
    let items = {{ "min(" ~ items ~ "u, params.line0_len - corner0)" if t.ragged_items else items ~ "u" }};
#for read in t.reads
#set n = loop.index0
    let window{{ n }} = find_window(array<u32, {{ rank }}>({% for i in range(rank) %}min(first{{ i }} + {{ read.at[i] }}u, params.line{{ i }}_last_window), {% endfor %}));
    let share{{ n }} = load_share(window{{ n }}, items);
#endfor
#if t.share is mapping
#for run in t.runs
    let inputs{{ loop.index0 }} = input_read({{ run_offset("input", run) }}, params.input_line0, min({{ t.run_len }}u, params.line0_len - corner0));
#endfor
#endif

    var sums: array<Real, {{ t.run_len * t.runs | length }}>;
    var valid = true;
#for read in t.reads
#set n = loop.index0
    {
        let present = true{% for i in t.plane %} & (first{{ i }} + {{ read.at[i] }}u <= params.line{{ i }}_last_window){% endfor %};
#if t.indices
        // The index that names the block's corner, or else one that is far from every valid index.
        let origin = select(0x80000000u, 0u
{%- for i in t.plane if not (t.indices.in_window and t.blocking[i].fixed) %}
 + ({{ coordinate(i, 0) }} - {{ "window" ~ n ~ ".span" ~ i ~ ".start" if t.indices.in_window else "params.line" ~ i ~ "_before" }}) * params.line{{ i }}_unit
{%- endfor %}, present);
#endif
#for item in range(items)
#if t.indices
        let index{{ item }} = index_value(share{{ n }}.index[{{ item }}]);
#if t.checks and read.checked
        valid &= named_input(window{{ n }}, index{{ item }}).valid{{ " | (" ~ item ~ "u >= items)" if t.ragged_items }};
#endif
#endif
        let grad{{ item }} = grad_of(window{{ n }}, share{{ n }}, {{ item }}u);
#for term in read.terms
#set element = term.element + item
        if {% if t.indices -%}
(index{{ item }}.x - origin == 0u{% for i in t.plane %} + {{ term.taps[i] if t.indices.in_window else term.at[i] }}u * params.line{{ i }}_unit{% endfor %})
{%- else %}present{% endif %}
{%- for i in t.plane if not t.blocking[i].fixed and (not t.indices or t.indices.in_window) %}
 & ({{ coordinate(i, term.at[i]) }} - window{{ n }}.span{{ i }}.start < window{{ n }}.span{{ i }}.taps)
{%- endfor %} {
#if t.share is mapping
            sums[{{ element }}] += lp_term(grad{{ item }}, inputs{{ element // t.run_len }}[{{ element % t.run_len }}], share{{ n }}.norm[{{ item }}]);
#else
            sums[{{ element }}] += grad{{ item }};
#endif
        }
#endfor
#endfor
    }
#endfor
#if t.checks
    if !valid { note_failure(); }
#endif

    let row_rest = (params.line{{ top }}_len - corner{{ top }}) * {{ t.blocking[0].width if top > 0 else 1 }}u;
#for run in t.runs
#set first = loop.index0 * t.run_len
    if true{% for i in range(t.run_rank, rank) if run.at[i] > 0 %} & (corner{{ i }} + {{ run.at[i] }}u < params.line{{ i }}_len){% endfor %} {
        let at = params.y.origin{% for i in range(rank) %} + (corner{{ i }} + {{ run.at[i] }}u) * params.y_line{{ i }}{% endfor %};
#if y.masked
        let odd = at % 2u;
        if (odd == 1u) & (corner{{ top }} == 0u) {
            y_write(at | 1u, 1u, 1u, array<u32, 2>(rounded(sums[{{ first }}]), 0u));
        }
#endif
#for start in range(0, t.stored_len, y.items)
#if y.masked
        if {{ start }}u + odd < row_rest {
            y_write(((at + 1u) & ~1u) + {{ start }}u, 1u, min(2u, row_rest - {{ start }}u - odd), array<u32, 2>(
#for element in range(first + start, first + start + 2)
                rounded(select(sums[{{ element }}], sums[{{ element + 1 }}], odd == 1u)),
#endfor
#else
        if {{ start ~ "u < row_rest" if start > 0 else "true" }} {
            y_write(at + {{ start }}u, 1u, {{ y.items }}u, array<{{ y.element_type }}, {{ y.items }}>(
#for element in range(first + start, first + start + y.items)
                rounded(sums[{{ element }}]),
#endfor
#endif
            ));
        }
#endfor
    }
#endfor
}
