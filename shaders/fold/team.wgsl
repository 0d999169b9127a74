{# The states of a vector, how teammates pass them on, and how their results are stored. -#}
#include "fold/states.wgsl"

#if key.teamwork
#include "fold/passing.wgsl"
#endif

fn store_vector(vector: Vector, split: u32, states: array<State, ITEMS>) {
    let strides = params.result_axes[0].strides;
#for y in outputs
#set output = loop.index0
    let values{{ output }} = array<{{ y.element_type }}, ITEMS>(
#for item in range(key.items)
        finish{{ output }}(states[{{ item }}]),
#endfor
    );
    let at{{ output }} = vector.{{ y.name }} + split * params.split_stride;
    {{ y.name }}_write(at{{ output }}, strides.{{ y.name }}, vector.items, values{{ output }});
#endfor
}
