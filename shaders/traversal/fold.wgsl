{#
Folds taps into results: copies, reductions, and any window.

A slot is ITEMS adjacent results, and a block is RUN adjacent taps of each. A team of invocations shares out the blocks
of one slot and merges its states in workgroup memory. Where that is too little parallelism, the blocks are cut into
parts, each of which emits its states. Axis 0 varies fastest, among results and among taps.
#}
#from "traversal/window.wgsl" import find_window, window, window_types
#set t = traversal
#set windowed = t.taps | selectattr("window") | list
#set missing_blocks = windowed or t.batch > 1
const WORKGROUP = {{ t.workgroup }}u;
const ITEMS = {{ t.items }}u;
#set Block = "array<" ~ Taken ~ ", ITEMS>"
#set States = "array<State, ITEMS>"

#if windowed
{{ window_types() }}
#for axis in t.taps
{{ window(loop.index0, axis.window.rule, operator.long) if axis.window }}
#endfor
#endif
struct Slot {
    items: u32,
    position: Count,
#for x in operands if not x.plain
    {{ x.name }}: u32,
#endfor
#for axis in t.taps
    taps{{ loop.index0 }}: u32,
#endfor
}

{# Splits `index` into `name`0, `name`1 and so on. #}
#macro coordinates(name, rank, index)
    var rest = {{ index }};
#for axis in range(rank - 1)
    let split{{ axis }} = divide(rest, params.{{ name }}{{ axis }}_steps);
    var {{ name }}{{ axis }} = split{{ axis }}.remainder;
    rest = split{{ axis }}.quotient;
#endfor
    var {{ name }}{{ rank - 1 }} = rest;
#endmacro

fn find_slot(index: u32) -> Slot {
{{ coordinates("result", t.result_rank, "index") }}
    result0 *= ITEMS;
    var slot: Slot;
    slot.items = {{ "min(ITEMS, params.result0_len - result0)" if t.ragged_items else "ITEMS" }};
    slot.position = params.position_origin;
#for x in operands if not x.plain
    slot.{{ x.name }} = params.{{ x.name }}.origin{% for axis in range(t.result_rank) %} + result{{ axis }} * params.{{ x.name }}_result{{ axis }}{% endfor %};
#endfor
#for axis in range(t.result_rank)
    slot.position = count_add(slot.position, count_times(params.position_result{{ axis }}, result{{ axis }}));
#endfor
#for axis in t.taps
#set j = loop.index0
#if axis.window
    let found{{ j }} = {{ find_window(j, axis.window.rule, "result" ~ axis.window.result_axis, "slot") }};
    slot.x += found{{ j }}.first * params.window{{ j }}_x;
    slot.taps{{ j }} = found{{ j }}.count;
    slot.position = count_add(slot.position, count_times(params.window{{ j }}_position, found{{ j }}.{{ "skipped" if t.positions_in_window else "first" }}));
#else
    slot.taps{{ j }} = params.tap{{ j }}_len;
#endif
#endfor
    return slot;
}

struct Taps {
    at: u32,
    count: u32,
    position: Count,
}

fn find_taps(slot: Slot, block: u32) -> Taps {
{{ coordinates("tap", t.taps | length, "block") }}
    tap0 *= RUN;
    var taps = Taps(slot.x, {{ "min(RUN, slot.taps0 - tap0)" if t.ragged_runs else "RUN" }}, slot.position);
#for j in range(t.taps | length)
    taps.at += tap{{ j }} * params.x_tap{{ j }};
    taps.position = count_add(taps.position, count_times(params.position_tap{{ j }}, tap{{ j }}));
#endfor
#for axis in t.taps
#if axis.window
    if tap{{ loop.index0 }} >= slot.taps{{ loop.index0 }} { taps.count = 0u; }
#endif
#endfor
    return taps;
}

// Loads are never skipped, so that they all leave before the first is needed. A missing tap reads a present one.
fn load_block(slot: Slot, taps: Taps) -> {{ Block }} {
    let at = {{ "select(taps.at, params.x.origin, taps.count == 0u)" if missing_blocks else "taps.at" }};
    let count = {{ "max(taps.count, 1u)" if missing_blocks else "taps.count" }};
#if t.block == "rows"
    return {{ Block }}(
#for item in range(t.items)
        x_read(at + min({{ item }}u, slot.items - 1u) * params.x_result0, params.x_tap0, count),
#endfor
    );
#else
#if t.block == "columns"
#for tap in range(run)
    let row{{ tap }} = x_read(at + min({{ tap }}u, count - 1u) * params.x_tap0, params.x_result0, slot.items);
#endfor
#else
    let dense = x_read(at, 1u, slot.items * count);
#endif
    return {{ Block }}(
#for item in range(t.items)
        {{ Taken }}({% for tap in range(run) %}{{ ", " if not loop.first }}
{%- if t.block == "columns" %}row{{ tap }}[{{ item }}]
{%- else %}dense[{{ (item // t.block.dense.columns * run + tap) * t.block.dense.columns + item % t.block.dense.columns }}]
{%- endif %}{% endfor %}),
#endfor
    );
#endif
}

fn lift_block(block: {{ Block }}, taps: Taps) -> {{ States }} {
    let count = {{ "max(taps.count, 1u)" if missing_blocks else "taps.count" }};
    var states = {{ States }}(
#for item in range(t.items)
        take(block[{{ item }}], count, count_add(taps.position, count_times(params.position_result0, {{ item }}u)), params.position_tap0),
#endfor
    );
#if missing_blocks
    if taps.count == 0u { states = identities(); }
#endif
    return states;
}

fn identities() -> {{ States }} {
    return {{ States }}({{ (["identity()"] * t.items) | join(", ") }});
}

fn combine_items(a: {{ States }}, b: {{ States }}) -> {{ States }} {
    return {{ States }}({% for item in range(t.items) %}{{ ", " if not loop.first }}combine(a[{{ item }}], b[{{ item }}]){% endfor %});
}

{# Folds the `size` blocks from `block` on. #}
#macro fold_batch(size)
#for i in range(size)
        var taps{{ i }} = find_taps(slot, block + {{ i }}u * team);
#if i > 0
        if block + {{ i }}u * team >= end { taps{{ i }}.count = 0u; }
#endif
        let block{{ i }} = load_block(slot, taps{{ i }});
#endfor
        var batch = lift_block(block0, taps0);
#for i in range(1, size)
        batch = combine_items(batch, lift_block(block{{ i }}, taps{{ i }}));
#endfor
        states = combine_items(states, batch);
#endmacro

// Every `team`-th block from `start` up to `end`.
fn fold_blocks(slot: Slot, start: u32, end: u32) -> {{ States }} {
    let team = params.team.value;
    var states = identities();
    var block = start;
    for (; block < end; block += {{ t.batch }}u * team) {
{{ fold_batch(t.batch) }}
    }
    return states;
}

#if t.teamwork
var<workgroup> handed_over: array<State, WORKGROUP * ITEMS>;

// A tree that leaves the team's states with member 0. Teammates are `spacing` invocations apart.
fn merge_team(own: {{ States }}, invocation: u32, member: u32, spacing: u32) -> {{ States }} {
    var states = own;
    for (var members = params.team.value; members > 1u; members = (members + 1u) / 2u) {
        let keepers = (members + 1u) / 2u;
        if (member >= keepers) & (member < members) {
#for item in range(t.items)
            handed_over[{{ item }}u * WORKGROUP + invocation] = states[{{ item }}];
#endfor
        }
        workgroupBarrier();
        if member + keepers < members {
            let giver = invocation + keepers * spacing;
#for item in range(t.items)
            states[{{ item }}] = combine(states[{{ item }}], handed_over[{{ item }}u * WORKGROUP + giver]);
#endfor
        }
    }
    return states;
}

#endif
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let group = divide(workgroup_number(id), params.workgroups_per_part);
    let part = group.quotient;
#if not t.teamwork
    let member = 0u;
    let seat = invocation;
#elif t.adjacent_teammates
    let place = divide(invocation, params.team);
    let member = place.remainder;
    let seat = place.quotient;
#else
    let place = divide(invocation, params.seats);
    let member = place.quotient;
    let seat = place.remainder;
#endif
    let index = group.remainder * params.seats.value + seat;
    let busy = (seat < params.seats.value) & (member < params.team.value) & (index < params.slots) & (part < params.parts);
    let slot = find_slot(select(0u, index, busy));
    var states = identities();
    if busy {
#if t.one_block
        let taps = find_taps(slot, 0u);
        states = lift_block(load_block(slot, taps), taps);
#else
        let start = part * params.blocks_per_part;
        states = fold_blocks(slot, start + member, min(start + params.blocks_per_part, params.blocks));
#endif
    }
#if t.teamwork
#if t.adjacent_teammates
    // Invocations left over after the last whole team must not take part.
    states = merge_team(states, invocation, select(WORKGROUP, member, seat < params.seats.value), 1u);
#else
    states = merge_team(states, invocation, member, params.seats.value);
#endif
#endif
    if busy & (member == 0u) {
#for x in outputs
#set finish = "finish" ~ loop.index0
        {{ x.name }}_write(slot.{{ x.name }} + part * params.part_stride, params.{{ x.name }}_result0, slot.items, array<{{ x.element_type }}, ITEMS>(
#for item in range(t.items)
            {{ finish }}(states[{{ item }}]),
#endfor
        ));
#endfor
    }
}
