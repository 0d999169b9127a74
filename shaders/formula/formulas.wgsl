{#
The formulas of a kernel. The formula `before` becomes a function `before_values`, which returns a struct `Before`.
Values pass between steps as bits, so fast-math can neither join two steps nor assume anything of a value.
#}
#from "lib/convert.wgsl" import convert
#if operator.accumulator
#if not operator.has_arithmetic
#include "lib/real.wgsl"
#endif
#include "formula/real.wgsl"
#endif
#include "formula/typed.wgsl"
#for name, formula in operator.formulas | items
#set only_stored = name == "apply" or operator.kind.name == "map"

struct {{ name | title }} {
#for result in formula.results
    value{{ loop.index0 }}: {{ types[formula.steps[result].type].bits }},
#endfor
}

fn {{ name }}_values(
#for x in formula.inputs
    input{{ x.number }}: {{ types[x.type].bits }},
#endfor
#if formula.uses_position
    position: Count,
#endif
) -> {{ name | title }} {
#for step in formula.steps
#set value = "v" ~ loop.index0
#if step.action == "input"
    let {{ value }} = input{{ step.number }};
#elif step.action == "constant"
    let {{ value }} = params.{{ name }}[{{ step.number }}].bits{{ ".x" if types[step.type].size < 8 }};
#elif step.action == "position"
    let {{ value }} = count_to_u64(position);
#elif step.action == "cast" and step.type == "bf16" and step.of_arithmetic and features.strict_math
    let {{ value }} = bf16_from_result(v{{ step.arguments[0] }});
#elif step.action == "cast" and step.type == "f16" and features.native_half and (step.is_argument or not only_stored)
{# NVIDIA's Vulkan compiler drops a rounding to f16 if it can see that the value is widened again. #}
    let {{ value }} = {{ convert(step.argument_type, step.type, "v" ~ step.arguments[0]) }} + params.zero;
#elif step.action == "cast"
    let {{ value }} = {{ convert(step.argument_type, step.type, "v" ~ step.arguments[0]) }};
#elif step.action == "select"
    let {{ value }} = select(v{{ step.arguments[2] }}, v{{ step.arguments[1] }}, v{{ step.arguments[0] }} != 0u);
#else
    let {{ value }} = {{ step.argument_type }}_{{ step.action }}(v{{ step.arguments | join(", v") }});
#endif
#endfor
    return {{ name | title }}(v{{ formula.results | join(", v") }});
}
#endfor
