{# Loads a microtile of each input of the formula `before`. #}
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
