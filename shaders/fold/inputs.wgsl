{# Loads a microtile of several inputs, from which the formula `before` makes the operator's terms. #}
#from "fold/load.wgsl" import load
#set before = operator.formulas.before
#for x in key.tapped
#for operand in operands if operand.name == x.name and not operand.writes
{{ load(x.name ~ "_microtile", x, "array<" ~ operand.element_type ~ ", " ~ run ~ ">") }}

#endfor
#endfor
struct Loaded {
    position: Count,
#for x in before.inputs
    {{ x.name }}: array<array<{{ types[x.type].bits }}, {{ run }}>, ITEMS>,
#endfor
}

fn load_inputs(vector: Vector, microtile: Microtile) -> Loaded {
    return Loaded(
        microtile.position,
#for x in before.inputs
        {{ x.name }}_microtile(vector, microtile),
#endfor
    );
}

fn position_of(loaded: Loaded, item: u32, tap: u32) -> Count {
    let first = moved_on(loaded.position, item, params.result_axes[0].position_stride);
    return moved_on(first, tap, params.tap_axes[0].position_stride);
}

fn terms_of(loaded: Loaded) -> array<{{ Taken }}, ITEMS> {
    return array<{{ Taken }}, ITEMS>(
#for item in range(key.items)
        {{ Taken }}(
#for tap in range(run)
            before_values(
#for x in before.inputs
                loaded.{{ x.name }}[{{ item }}][{{ tap }}],
#endfor
#if before.uses_position
                position_of(loaded, {{ item }}u, {{ tap }}u),
#endif
            ){{ ".value0" if not operator.takes_all_terms }},
#endfor
        ),
#endfor
    );
}

fn load_microtile(vector: Vector, microtile: Microtile) -> array<{{ Taken }}, ITEMS> {
    return terms_of(load_inputs(vector, microtile));
}
