{# Every kernel: the libraries, the parameters, one accessor per operand, an operator and a traversal. #}
#include "lib/u64.wgsl"
#include "lib/index.wgsl"
#include "lib/float.wgsl"

struct Params {
#for field in params
    {{ field.name }}: {{ field.type }},
#endfor
}

@group(0) @binding(0) var<uniform> params: Params;

#for x in operands
#include "access/storage.wgsl"
#include "access/write.wgsl" if x.writes else "access/read.wgsl"
#endfor
{# Not aliases: to naga, an aliased array is another type than the same array spelled out. #}
#set Run = "array<" ~ types[operator.input].bits ~ ", " ~ run ~ ">"
#set Taken = "array<State, " ~ run ~ ">" if merges else Run
#include "operator/operator.wgsl"
#include "traversal/" ~ traversal.name ~ ".wgsl"
