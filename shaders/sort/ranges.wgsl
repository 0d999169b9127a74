{#
The last entry of each group of equal keys notes the group's range: under its key or, where entries are fewer than keys,
under its own number. Keys without entries keep whatever was there. After a failed check all ranges are empty.
#}
#include "lib/status.wgsl"

// Most groups are short, so the steps back start small.
fn start_of(last: u32, key: u32) -> u32 {
    var start = last;
    var step = 1u;
    for (; step <= start && entries[start - step].x == key; step *= 2u) { start -= step; }
    for (step /= 2u; step > 0u; step /= 2u) {
        if step <= start && entries[start - step].x == key { start -= step; }
    }
    return start;
}

fn visit(tile: u32, invocation: u32) {
    let at = tile * WORKGROUP + invocation;
    if at >= params.entries { return; }
    let key = entries[at].x;
    let ends = (at + 1u == params.entries) | (entries[min(at + 1u, params.entries - 1u)].x != key);
    var range = vec2(at);
    if ends & !check_failed() { range = vec2(start_of(at, key), at + 1u); }
    if ends | (params.by_entry != 0u) { ranges[select(key, at, params.by_entry != 0u)] = range; }
}
