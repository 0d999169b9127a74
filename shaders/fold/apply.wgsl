{# Evaluates a formula for each tap of a microtile, and stores its results. A map's formula is its `before`. -#}
#from "fold/load.wgsl" import place_of
#set formula_name = "apply" if "apply" in operator.formulas else "before"
#set formula = operator.formulas[formula_name]
#set loaded_inputs = operator.formulas.before.inputs | map(attribute="name") | list
#set feeds = key.feeds | default([])
#set fed_inputs = feeds | map(attribute="1") | list
#set lines_argument = ", lines: array<After, ITEMS>" if formula_name == "apply" else ""

#if key.staged
#include "fold/staged.wgsl"

#endif
fn apply_to_microtile(vector: Vector, microtile: Microtile, loaded: Loaded{{ lines_argument }}) {
#for x in formula.inputs if x.name not in fed_inputs
#if x.name in loaded_inputs
    let {{ x.name }} = loaded.{{ x.name }};
#else
    let {{ x.name }} = {{ x.name }}_microtile(vector, microtile);
#endif
#endfor
#for item in range(key.items)
#for tap in range(run)
    let values{{ item }}_{{ tap }} = {{ formula_name }}_values(
#for x in formula.inputs
#for result, name in feeds if name == x.name
        lines[{{ item }}].value{{ result }},
#else
        {{ x.name }}{{ place_of(x.name, item, tap) }},
#endfor
#endfor
#if formula.uses_position
        position_of(loaded, {{ item }}u, {{ tap }}u),
#endif
    );
#endfor
#endfor
#for z in key.tapped[-(formula.results | length):]
#set output = loop.index0
#set Element = types[formula.steps[formula.results[output]].type].bits
    {
        let item_stride = params.result_axes[0].strides.{{ z.name }};
        let tap_stride = params.tap_axes[0].strides.{{ z.name }};
#if z.loading == "rows"
#for item in range(key.items)
        if {{ item }}u < vector.items {
            let row = array<{{ Element }}, {{ run }}>({% for tap in range(run) %}values{{ item }}_{{ tap }}.value{{ output }}, {% endfor %});
            {{ z.name }}_write(microtile.{{ z.name }} + {{ item }}u * item_stride, tap_stride, microtile.count, row);
        }
#endfor
#elif z.loading == "columns"
#for tap in range(run)
        if {{ tap }}u < microtile.count {
            let row = array<{{ Element }}, {{ key.items }}>({% for item in range(key.items) %}values{{ item }}_{{ tap }}.value{{ output }}, {% endfor %});
            {{ z.name }}_write(microtile.{{ z.name }} + {{ tap }}u * tap_stride, item_stride, vector.items, row);
        }
#endfor
#else
        let rows = array<{{ Element }}, {{ key.items * run }}>(
#for item in range(key.items)
            {% for tap in range(run) %}values{{ item }}_{{ tap }}.value{{ output }}, {% endfor %}
#endfor
        );
#if key.staged
        stage(vector, rows);
#else
        {{ z.name }}_write(microtile.{{ z.name }}, 1u, vector.items * RUN, rows);
#endif
#endif
    }
#endfor
}

#if key.applied_together is defined
// Does that for a teammate's next few microtiles. Their loads all leave before the first is needed.
fn apply_to_microtiles(vector: Vector, first: u32, end: u32{{ lines_argument }}) {
#for i in range(key.applied_together)
    let number{{ i }} = first + {{ i }}u * params.team_size.value;
    let microtile{{ i }} = find_microtile(vector, select(first, number{{ i }}, number{{ i }} < end));
    let loaded{{ i }} = load_inputs(vector, microtile{{ i }});
#endfor
#for i in range(key.applied_together)
    if {{ "true" if i == 0 else "number" ~ i ~ " < end" }} {
        apply_to_microtile(vector, microtile{{ i }}, loaded{{ i }}{{ ", lines" if lines_argument }});
    }
#endfor
}
#if key.skewed

fn apply_to_edge(vector: Vector, number: u32{{ lines_argument }}) {
    let edge = find_edge(vector, number);
    if edge.count > 0u { apply_to_microtile(vector, edge, load_inputs(vector, edge){{ ", lines" if lines_argument }}); }
}
#endif
#endif
