{#
Group `g` is the sorted entries from `starts[g]` to `starts[g + 1]`. There is one for each key or, where entries are
fewer, for each entry; then all but the last of equal keys get an empty one. After a failed check all are empty.
#}
#include "lib/status.wgsl"

fn visit(tile: u32, invocation: u32) {
    let group = tile * WORKGROUP + invocation;
    if group > params.groups { return; }
    var key = group;
    var low = 0u;
    var high = params.entries;
    if params.by_entry != 0u {
        key = entries[min(group, high - 1u)].x + u32(group == high);
        high = group;
        if entries[max(group, 1u) - 1u].x < key { low = group; }
    }
    while low < high {
        let middle = (low + high) / 2u;
        if entries[middle].x < key { low = middle + 1u; } else { high = middle; }
    }
    starts[group] = select(low, 0u, check_failed());
}
