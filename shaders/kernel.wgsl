{# Every kernel: the libraries, the parameters, one accessor per operand, an operator and a traversal. #}
#include "lib/u64.wgsl"
#include "lib/index.wgsl"
#include "lib/float.wgsl"

// Parameters
#for struct in params
struct {{ struct.name }} {
#for member in struct.members
#if member.len
    {{ member.name }}: array<{{ member.type }}, {{ member.len }}>,
#else
    {{ member.name }}: {{ member.type }},
#endif
#endfor
}

#endfor
@group(0) @binding({{ binding_numbers[0] }}) var<uniform> params: Params;

#if guarded
#include "lib/status.wgsl"
#endif
#for x in operands
#if x.plain
@group(0) @binding({{ binding_numbers[x.binding] }})
var<storage, {{ "read_write" if x.writable else "read" }}> {{ x.name }}: array<{{ x.element_type }}>;
#elif x.through
fn {{ x.name }}_read(at: u32, stride: u32, count: u32) -> array<{{ x.element_type }}, {{ x.items }}> {
    return {{ x.through }}_read(at, stride, count);
}

#else
#include "access/storage.wgsl"
#if x.reads
#include "access/read.wgsl"
#endif
#if x.writes
#include "access/write.wgsl"
#endif
#endif
#endfor
#if operator
#include "lib/count.wgsl"

alias Input = {{ types[operator.input].bits | upper }};
const RUN = {{ run }}u;
#endif
#if operator and operator.kind.name == "map"
#include "formula/formulas.wgsl"
#elif operator
{# Not aliases: to naga, an aliased array is another type than the same array spelled out. #}
#set Term = "Before" if operator.takes_all_terms else types[operator.input].bits
{# To the operator, runs that a traversal lifts together are one. #}
#set lifted_run = run * traversal.lifted | default(1)
#set Run = "array<" ~ Term ~ ", " ~ lifted_run ~ ">"
#set Taken = "array<State, " ~ run ~ ">" if merges else Run
#with run = lifted_run
#include "operator/operator.wgsl"
#endwith
#endif
#include "traversal/" ~ traversal.name ~ ".wgsl"
