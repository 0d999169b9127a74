{#
A stable radix sort of entries (key, payload) in which no workgroup waits for another. Each step is a file in `sort/`.

Each workgroup has a box of consecutive entries. For each digit, workgroups `count` their boxes, the counts get a
`scan`, and the workgroups `place` their entries. `histogram` has a row for each value of the digit, with a column for
each box and a last one for the total. Boxes that have ranges of keys to themselves need only a `local` sort.
#}
#set key = traversal
// It is also the most values that a digit has.
const WORKGROUP = 256u;
// The entries of an invocation.
const ROUNDS = {{ key.rounds }}u;

#include "sort/" ~ key.step ~ ".wgsl"

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    if workgroup_number(id) < params.workgroups { visit(workgroup_number(id), invocation); }
}
