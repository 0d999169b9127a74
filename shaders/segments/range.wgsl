{# Folds a teammate's share of a range of the list, from its taps and from the nodes of the tree. -#}
#from "lib/convert.wgsl" import to_i64
#set unroll = 4
const UNROLL = {{ unroll }}u;

struct Range {
    start: u32,
    end: u32,
}

// A run of each item, whose offset in `x` is `at`.
struct Microtile {
    present: bool,
    at: u32,
    count: u32,
}

// One that lies past the end repeats the last tap, so that loads need no branch.
fn find_microtile(vector: Vector, first: u32, end: u32) -> Microtile {
    let place = min(first, end - 1u);
#if key.order_type
    let entry = order_read(params.order.origin + place * params.along.order, 0u, 1u)[0];
    let row = u64_sub({{ to_i64(key.order_type, "entry") }}, params.first_row);
    // Other tiles take the entries that name other rows.
    let inside = u64_less(row, params.rows);
    return Microtile((first < end) & inside, vector.x + select(0u, row.x, inside) * params.row_stride, 1u);
#else
    return Microtile(first < end, vector.x + place * params.along.x, min(RUN, end - place));
#endif
}

fn load(vector: Vector, microtile: Microtile) -> array<{{ Run }}, ITEMS> {
#if run > 1
    return array(x_read(microtile.at, params.along.x, microtile.count));
#else
    let row = x_read(microtile.at, params.axes[0].strides.x, vector.items);
    return array<{{ Run }}, ITEMS>({% for item in range(key.items) %}{{ Run }}(row[{{ item }}]), {% endfor %});
#endif
}

fn lift_items(runs: array<{{ Run }}, ITEMS>, count: u32) -> array<State, ITEMS> {
    return array<State, ITEMS>({% for item in range(key.items) %}lift(runs[{{ item }}], count, Count(), Count()), {% endfor %});
}

fn fold_taps(vector: Vector, range: Range, teammate: u32) -> array<State, ITEMS> {
    let spacing = params.team_size.value * RUN;
    var states = identities();
    for (var first = range.start + teammate * RUN; first < range.end; first += UNROLL * spacing) {
#for i in range(unroll)
        let microtile{{ i }} = find_microtile(vector, first + {{ i }}u * spacing, range.end);
#endfor
#for i in range(unroll)
        let runs{{ i }} = load(vector, microtile{{ i }});
#endfor
        var together = identities();
#for i in range(unroll)
        if microtile{{ i }}.present { together = combine_items(together, lift_items(runs{{ i }}, microtile{{ i }}.count)); }
#endfor
        states = combine_items(states, together);
    }
    return states;
}

#if key.has_tree
fn node_at(vector: Vector, node: u32, item: u32) -> u32 {
    return vector.partials + node * params.node_stride + min(item, vector.items - 1u);
}

fn fold_nodes(vector: Vector, range: Range, teammate: u32) -> array<State, ITEMS> {
    let spacing = params.team_size.value;
    var states = identities();
    for (var first = range.start + teammate; first < range.end; first += UNROLL * spacing) {
#for i in range(unroll)
        let node{{ i }} = min(first + {{ i }}u * spacing, range.end - 1u);
        let states{{ i }} = array({% for item in range(key.items) %}partials[node_at(vector, node{{ i }}, {{ item }}u)], {% endfor %});
#endfor
        var together = states0;
#for i in range(1, unroll)
        if first + {{ i }}u * spacing < range.end { together = combine_items(together, states{{ i }}); }
#endfor
        states = combine_items(states, together);
    }
    return states;
}

// The nodes of the level above that lie wholly in `range`, if that level has been made.
fn nodes_within(range: Range, level: u32) -> Range {
    let shift = select(params.arity_shift, params.node_shift, level == 0u) & 31u;
    let nodes = Range((range.start + (1u << shift) - 1u) >> shift, range.end >> shift);
    if (level >= params.levels) | (nodes.start >= nodes.end) { return Range(); }
    return nodes;
}

// What those nodes leave of `range` before them, on side 0, or after them.
fn end_beside(range: Range, nodes: Range, level: u32, side: u32) -> Range {
    let shift = select(params.arity_shift, params.node_shift, level == 0u) & 31u;
    if side == 0u { return Range(range.start, select(range.end, nodes.start << shift, nodes.end > 0u)); }
    return Range(select(range.end, nodes.end << shift, nodes.end > 0u), range.end);
}

fn fold_range(vector: Vector, taps: Range, teammate: u32) -> array<State, ITEMS> {
    var range = nodes_within(taps, 0u);
    var states = identities();
    for (var side = 0u; side <= u32(range.end > 0u); side++) {
        states = combine_items(states, fold_taps(vector, end_beside(taps, range, 0u, side), teammate));
    }
    var first_node = 0u;
    var level_nodes = params.list_len >> (params.node_shift & 31u);
    for (var level = 1u; range.end > 0u; level++) {
        let above = nodes_within(range, level);
        for (var side = 0u; side < 2u; side++) {
            let nodes = end_beside(range, above, level, side);
            states = combine_items(states, fold_nodes(vector, Range(first_node + nodes.start, first_node + nodes.end), teammate));
        }
        first_node += level_nodes;
        level_nodes >>= params.arity_shift & 31u;
        range = above;
    }
    return states;
}
#else
fn fold_range(vector: Vector, taps: Range, teammate: u32) -> array<State, ITEMS> {
    return fold_taps(vector, taps, teammate);
}
#endif
