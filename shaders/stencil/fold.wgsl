{#
Folds a block, line by line.

An operator that reports positions is given a tap's number in the block instead, a constant with a few bits for each
line. Only the numbers that win are turned into positions.
#}
#if t.ranked
#include "operator/rank.wgsl"
#endif
#set Partial = "u32" if t.ranked else "Bare" if bare else "State"
#set nothing = "0u" if t.ranked else "Bare()" if bare else "identity()"
#for line in t.lines
#set j = loop.index0
#set inner = line.volume // (line.results | length)
#set Line = "array<" ~ Partial ~ ", " ~ line.volume ~ ">"
#set Inner = "array<" ~ Partial ~ ", " ~ inner ~ ">"
#set identities = Inner ~ "(" ~ ([nothing] * inner) | join(", ") ~ ")"
fn combine{{ j }}(a: {{ Inner }}, b: {{ Inner }}) -> {{ Inner }} {
    return {{ Inner }}({% for i in range(inner) %}{{ "max" if t.ranked else "bare_add" if bare else "combine" }}(a[{{ i }}], b[{{ i }}]), {% endfor %});
}

fn fold{{ j }}(block: Block, at: u32, number: u32) -> {{ Line }} {
#if j == 0
    let run = x_read(at, params.x_line0, {{ operands[0].items }}u);
#endif
#for step in line.steps
#set name = "step" ~ loop.index0
#if step.tap is defined
#set number = "number + " ~ step.tap.number * line.number_unit ~ "u"
#if j > 0
    var {{ name }} = fold{{ j - 1 }}(block, at + {{ step.tap.offset }}u * params.x_line{{ j }}, {{ number }});
#elif t.ranked
    var {{ name }} = {{ Inner }}(rank_of(run[{{ step.tap.offset + t.lead }}], {{ number }}));
#elif bare
    var {{ name }} = {{ Inner }}(bare_of(run[{{ step.tap.offset + t.lead }}]));
#else
    var {{ name }} = {{ Inner }}(take({{ Taken }}(run[{{ step.tap.offset + t.lead }}]), 1u, count_from({{ number }}), Count()));
#endif
#if step.tap.probe is number
    if block.start{{ j }} + {{ step.tap.probe }}u >= block.end{{ j }} { {{ name }} = {{ identities }}; }
#endif
#elif step.combine is defined
    let {{ name }} = combine{{ j }}(step{{ step.combine[0] }}, step{{ step.combine[1] }});
#else
    let {{ name }} = {{ identities }};
#endif
#endfor
    return {{ Line }}(
#for result in line.results
        {% for i in range(inner) %}step{{ result.step }}[{{ i }}], {% endfor %}
#endfor
    );
}

#endfor
#if bare
#include "stencil/average.wgsl"
#else
// The state of a result whose positions count from the tap `first`.
fn placed(block: Block, partial: {{ Partial }}, first: u32) -> State {
    var state = {{ "state_of_rank(partial)" if t.ranked else "partial" }};
#if t.numbered
#if outputs[0].element_type == "State"
    // Only a tile that emits states has windows without a tap.
    if {{ "partial == 0u" if t.ranked else "count_equal(state.position, identity().position)" }} { return identity(); }
#endif
    let number = count_to_u64(state.position).x - first;
    state.position = block.position;
#for line in t.lines
#if line.number_unit
    state.position = count_add(state.position, count_times(params.position_line{{ loop.index0 }}, number / {{ line.number_unit }}u % {{ line.numbers }}u));
#endif
#endfor
#endif
    return state;
}

fn fold_block(block: Block) -> array<State, {{ volume }}> {
    let partials = fold{{ rank - 1 }}(block, block.x, 0u);
    return array<State, {{ volume }}>(
#for i in range(volume)
        placed(block, partials[{{ i }}], 0u
{%- for line in t.lines if t.positions_in_window -%}
{{ " + " ~ line.results[i % line.volume * (line.results | length) // line.volume].number % line.numbers * line.number_unit ~ "u" }}
{%- endfor %}),
#endfor
    );
}
#endif
