{# Makes one level of the tree of partial results. Each point is a node, which is left out unless it has one key. #}
#include "index/tree.wgsl"

fn visit(first: u32) {
    let point = nth_point(first, 0u);
    let start = point.at.segment * params.node_entries;
    let end = start + params.node_entries;
    let key = entries[start].x;
    if !point.present | (key != entries[end - 1u].x) | !element_of(key).inside { return; }
    let states = range_states(point, start, end);
    let node = params.first_node + point.at.segment;
#for item in range(key.items)
    if {{ item }}u < point.items { partials[partial_at(point, node, {{ item }}u)] = states[{{ item }}]; }
#endfor
}
