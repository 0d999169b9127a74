{#
The steps of sorts and of top-k. Each is a file in `sort/`, and none waits for another workgroup.

All work on entries, which `sort/entry.wgsl` defines, and take them from one of the sources in `sort/source.wgsl`.

| Steps | Do |
| --- | --- |
| `merge_sort` | sorts short lines in workgroup memory, or keeps the first few entries of long ones |
| `select` | drops most of the entries that cannot be among the first |
| `count`, `scan`, `place` | partition lines by one digit, stably; a radix sort does that for each digit |
| `local`, `ranges` | sort short lists of indices, and find the segments of equal ones |
| `merge` | merges two sorted pieces of a line |
#}
#set key = traversal
{# Arrays spell this out: for those of a type and of its alias, naga would define one HLSL function twice. #}
#set Entry = ["u32", "U64", "vec3<u32>"][key.words - 1]
#set names = operands | map(attribute="name") | list
const WORKGROUP = {{ key.workgroup }}u;
// The entries that an invocation holds at once, and those that it loads at once.
const HELD = {{ key.held }}u;
const RUN = {{ key.run }}u;

#include "sort/entry.wgsl"
#include "sort/" ~ key.step ~ ".wgsl"

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
#if "disorder" in names
    if {{ "agreed(disorder[0], invocation)" if has_writable_switch else "disorder[0]" }} == 0u { return; }
#endif
    // A compiler that knows the range of the invocation drops the bounds checks on workgroup memory.
    if workgroup_number(id) < params.workgroups { visit(workgroup_number(id), invocation % WORKGROUP); }
}
