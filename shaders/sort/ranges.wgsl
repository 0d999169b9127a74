{#
Notes the start and the end of each segment: under its key or, where entries are fewer than keys, under the
number of its last entry. Keys without entries keep whatever was there. After a failed check all ranges are empty.
#}
#include "lib/status.wgsl"

// Most segments are short, so the steps back start small.
fn start_of(last: u32, key: u32) -> u32 {
    var start = last;
    var step = 1u;
    for (; step <= start && entries[start - step].x == key; step *= 2u) { start -= step; }
    for (step /= 2u; step > 0u; step /= 2u) {
        if step <= start && entries[start - step].x == key { start -= step; }
    }
    return start;
}

// `keys` are those of the entries before, at and after this one.
fn note(at: u32, keys: vec3<u32>, failed: bool) {
    if at >= params.entries { return; }
    let begins = (at == 0u) | (keys.x != keys.y);
    let ends = (at + 1u == params.entries) | (keys.z != keys.y);
    let by_entry = params.by_entry != 0u;
    let segment = select(keys.y, at, by_entry);
    var start = at;
    if by_entry & ends & !begins { start = start_of(at, keys.y); }
    if by_entry | begins { ranges[2u * segment] = start; }
    if by_entry | ends { ranges[2u * segment + 1u] = select(0u, at + 1u, ends & !failed); }
}

fn visit(number: u32, invocation: u32) {
    let failed = check_failed();
#for i in range(key.held)
    let at{{ i }} = (number * HELD + {{ i }}u) * WORKGROUP + invocation;
    let near{{ i }} = min(vec3(max(at{{ i }}, 1u) - 1u, at{{ i }}, at{{ i }} + 1u), vec3(params.entries - 1u));
    let keys{{ i }} = vec3(entries[near{{ i }}.x].x, entries[near{{ i }}.y].x, entries[near{{ i }}.z].x);
#endfor
#for i in range(key.held)
    note(at{{ i }}, keys{{ i }}, failed);
#endfor
}
