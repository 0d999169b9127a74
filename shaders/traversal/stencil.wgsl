{#
Folds short windows that overlap, with every tap unrolled.

An invocation computes a block: a few adjacent results along each line, of which line 0 varies fastest. It loads each
tap once, folds the lines one after another, and shares partial folds between windows as each line's steps say. Taps
outside the tile are loaded from elsewhere in it, and then replaced by the identity.

An operator that reports positions is given a tap's number in the block instead, a constant with a few bits for each
line. Only the numbers that win are turned into positions.

Where the runs of a block are not whole stores, a workgroup takes whole bands, which are the blocks that make up one
stretch of the dense outputs, and stores them from workgroup memory.

Long windows on two lines are too many taps for a block, so the last line is relayed: a workgroup folds the other lines
once for each row of a few columns, which are their blocks, and then folds the rows from workgroup memory, run by run.
#}
#from "traversal/window.wgsl" import find_window, window, window_types
#set t = traversal
#set rank = t.lines | length
#set lanes = t.lines[0].volume
{# The results that an invocation holds in the end. #}
#set volume = lanes * t.lines[-1].results | length if t.relay else t.lines[-1].volume
const WORKGROUP = {{ t.workgroup }}u;

{{ window_types() }}
#for line in t.lines
{{ window(loop.index0, line.rule) if line.rule }}
#endfor
struct Block {
    position: Count,
#for x in operands
    {{ x.name }}: u32,
#endfor
#for j in range(rank)
    // The taps from `start` on are real if they lie below `end`, which one before the tile does not, as it wraps.
    start{{ j }}: u32,
    end{{ j }}: u32,
    results{{ j }}: u32,
#endfor
}

fn find_block(index: u32) -> Block {
    var block: Block;
    var rest = Division(index, 0u);
    block.position = params.position_origin;
#for x in operands
    block.{{ x.name }} = params.{{ x.name }}_origin;
#endfor
#for line in t.lines
#set j = loop.index0
    rest = {{ "Division(0u, rest.quotient)" if loop.last else "divide(rest.quotient, params.line" ~ j ~ "_blocks)" }};
    let result{{ j }} = rest.remainder * {{ line.results | length }}u;
    block.results{{ j }} = {{ "min(params.line" ~ j ~ "_len - result" ~ j ~ ", " ~ line.results | length ~ "u)" if line.ragged else line.results | length ~ "u" }};
#for x in operands[1:]
    block.{{ x.name }} += result{{ j }} * params.{{ x.name }}_line{{ j }};
#endfor
#endfor
#for line in t.lines
#set j = loop.index0
#if line.rule
    let found{{ j }} = {{ find_window(j, line.rule, "result" ~ j, "block") }};
    let moved{{ j }} = found{{ j }}.first;
    block.end{{ j }} = found{{ j }}.count;
#else
    let moved{{ j }} = result{{ j }} * params.line{{ j }}_stride;
    block.start{{ j }} = params.line{{ j }}_origin + moved{{ j }};
    block.end{{ j }} = params.line{{ j }}_extent;
#endif
    block.x += moved{{ j }} * params.x_line{{ j }};
#if not t.positions_in_window
    block.position = count_add(block.position, count_times(params.position_line{{ j }}, moved{{ j }} / {{ t.channels if j == 0 else 1 }}u));
#elif line.rule
    block.position = count_add(block.position, count_times(params.position_line{{ j }}, found{{ j }}.skipped));
#endif
#endfor
    return block;
}

#if t.ranked
#include "operator/rank.wgsl"
#endif
#set Partial = "u32" if t.ranked else "State"
#set nothing = "0u" if t.ranked else "identity()"
#if t.relay
const COLUMNS = {{ t.relay.columns }}u;
const ROW = {{ t.lines[-2].volume }}u * COLUMNS;
var<workgroup> relayed: array<State, {{ t.relay.rows }}u * ROW>;

#endif
#for line in t.lines
#set j = loop.index0
#set relays = t.relay and loop.last
#set inner = lanes if relays else line.volume // (line.results | length)
#set Folded = "array<" ~ Partial ~ ", " ~ inner * line.results | length ~ ">"
#set Inner = "array<" ~ Partial ~ ", " ~ inner ~ ">"
#set identities = Inner ~ "(" ~ ([nothing] * inner) | join(", ") ~ ")"
fn combine{{ j }}(a: {{ Inner }}, b: {{ Inner }}) -> {{ Inner }} {
    return {{ Inner }}({% for i in range(inner) %}{{ "max" if t.ranked else "combine" }}(a[{{ i }}], b[{{ i }}]), {% endfor %});
}

fn fold{{ j }}(block: Block, at: u32, number: u32) -> {{ Folded }} {
#if j == 0
    let run = x_read(at, params.x_line0, {{ operands[0].lanes }}u);
#endif
#for step in line.steps
#set name = "step" ~ loop.index0
#if step.tap is defined
#set number = "number + " ~ step.tap.number * line.number_unit ~ "u"
#if relays
    let {{ name }} = {{ Inner }}({% for lane in range(lanes) %}relayed[at + {{ step.tap.offset }}u * ROW + {{ lane }}u * COLUMNS], {% endfor %});
#elif j > 0
    var {{ name }} = fold{{ j - 1 }}(block, at + {{ step.tap.offset }}u * params.x_line{{ j }}, {{ number }});
#elif t.ranked
    var {{ name }} = {{ Inner }}(rank_of(run[{{ step.tap.offset + t.lead }}], {{ number }}));
#else
    var {{ name }} = {{ Inner }}(take({{ Taken }}(run[{{ step.tap.offset + t.lead }}]), 1u, count_from({{ number }}), Count()));
#endif
#if step.tap.probe is number and not relays
    if block.start{{ j }} + {{ step.tap.probe }}u >= block.end{{ j }} { {{ name }} = {{ identities }}; }
#endif
#elif step.combine is defined
    let {{ name }} = combine{{ j }}(step{{ step.combine[0] }}, step{{ step.combine[1] }});
#else
    let {{ name }} = {{ identities }};
#endif
#endfor
    return {{ Folded }}(
#for result in line.results
        {% for i in range(inner) %}step{{ result.step }}[{{ i }}], {% endfor %}
#endfor
    );
}

#endfor
// The state of a result whose positions count from the tap `first`.
fn placed(block: Block, partial: {{ Partial }}, first: u32) -> State {
    var state = {{ "state_of_rank(partial)" if t.ranked else "partial" }};
#if t.numbered
#if outputs[0].element_type == "State"
    // Only a tile that emits states has windows without a tap.
    if {{ "partial == 0u" if t.ranked else "count_equal(state.position, identity().position)" }} { return identity(); }
#endif
    let number = count_to_u64(state.position).x - first;
    state.position = block.position;
#for line in t.lines
#if line.number_unit
    state.position = count_add(state.position, count_times(params.position_line{{ loop.index0 }}, number / {{ line.number_unit }}u % {{ line.numbers }}u));
#endif
#endfor
#endif
    return state;
}

fn fold_block(block: Block, at: u32) -> array<State, {{ volume }}> {
    let partials = fold{{ rank - 1 }}(block, at, 0u);
    return array<State, {{ volume }}>(
#for i in range(volume)
        placed(block, partials[{{ i }}], 0u
{%- for line in t.lines if t.positions_in_window -%}
{{ " + " ~ line.results[i % line.volume * (line.results | length) // line.volume].number % line.numbers * line.number_unit ~ "u" }}
{%- endfor %}),
#endfor
    );
}

{# Calls back for each run along line 0 that holds results, with its offset in `x` and its first state. #}
#macro each_run(x)
#for first in range(0, volume, lanes)
#set run = namespace(present="true", at="block." ~ x.name)
#for j in range(rank - 1 if t.relay else 1, rank)
#set result = first // lanes if t.relay else first % t.lines[j].volume // t.lines[j - 1].volume
#if result > 0
#set run.present = run.present ~ " & (" ~ result ~ "u < block.results" ~ j ~ ")"
#set run.at = run.at ~ " + " ~ result ~ "u * params." ~ x.name ~ "_line" ~ j
#endif
#endfor
    if {{ run.present }} {
{{ caller(run.at, range(first, first + lanes)) }}
    }
#endfor
#endmacro
#if t.staged
var<workgroup> staged: array<State, WORKGROUP * {{ volume }}u>;

// The results before a band, or all of them for a band past the last.
fn band_start(band: u32) -> u32 {
    let place = divide(band, params.bands_per_line);
    return min(place.quotient * params.line_results + place.remainder * params.band_results, params.results);
}

#for x in outputs
#set finish = "finish" ~ loop.index0
// Stores `count` staged results, from number `first` on, of those that go to `start`.
fn {{ x.name }}_unstage(start: u32, at: u32, count: u32) {
    {{ x.name }}_write(at, 1u, count, array<{{ x.element_type }}, {{ x.lanes }}>(
#for lane in range(x.lanes)
        {{ finish }}(staged[at - start + min({{ lane }}u, count - 1u)]),
#endfor
    ));
}

// Neighbours store neighbouring words. Only the first and the last word can be shared with another workgroup.
fn {{ x.name }}_flush(start: u32, end: u32, invocation: u32) {
    const LANES = {{ x.lanes }}u;
    let words = vec2((start + LANES - 1u) / LANES, end / LANES);
#for round in range((volume + x.lanes - 1) // x.lanes)
    if words.x + invocation + {{ round }}u * WORKGROUP < words.y {
        {{ x.name }}_unstage(start, (words.x + invocation + {{ round }}u * WORKGROUP) * LANES, LANES);
    }
#endfor
#if x.lanes > 1
    let ragged = select(vec2(max(words.x, words.y) * LANES, end), vec2(start, min(words.x * LANES, end)), invocation == 0u);
    if (invocation < 2u) & (ragged.x < ragged.y) {
        {{ x.name }}_unstage(start, ragged.x, ragged.y - ragged.x);
    }
#endif
}

#endfor
#else
fn store(block: Block, states: array<State, {{ volume }}>) {
#for x in outputs
#set finish = "finish" ~ loop.index0
#call(at, run) each_run(x)
        {{ x.name }}_write({{ at }}, params.{{ x.name }}_line0, block.results0, array<{{ x.element_type }}, {{ x.lanes }}>(
            {% for state in run %}{{ finish }}(states[{{ state }}]), {% endfor %}
        ));
#endcall
#endfor
}

#endif
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let group = workgroup_number(id);
#if t.relay
#set last = rank - 1
    const RUNS = {{ t.lines[-2].volume // lanes }}u;
    let place = divide(group, params.relays);
    let column = place.quotient * COLUMNS + invocation % COLUMNS;
    let first = place.remainder * {{ t.relay.blocks }}u;
    let top = find_block(first * params.columns + column);
    for (var row = invocation / COLUMNS; (row < {{ t.relay.rows }}u) & (column < params.columns); row += WORKGROUP / COLUMNS) {
        var states = array<State, ROW / COLUMNS>({{ (["identity()"] * t.lines[-2].volume) | join(", ") }});
        if top.start{{ last }} + row < top.end{{ last }} {
            states = fold{{ last - 1 }}(top, top.x + row * params.x_line{{ last }}, 0u);
        }
#for i in range(t.lines[-2].volume)
        relayed[row * ROW + {{ i }}u * COLUMNS + invocation % COLUMNS] = states[{{ i }}];
#endfor
    }
    workgroupBarrier();
    // A column's runs lie along line 1.
    let tasks = min({{ t.relay.blocks }}u, params.line{{ last }}_blocks.value - first) * RUNS;
    for (var task = invocation / COLUMNS; (task < tasks) & (column < params.columns); task += WORKGROUP / COLUMNS) {
        var block = find_block((first + task / RUNS) * params.columns + column);
        let run = task % RUNS;
#for x in outputs
        block.{{ x.name }} += run * params.{{ x.name }}_line1;
#endfor
        if run < block.results1 {
            store(block, fold_block(block, (block.start{{ last }} - top.start{{ last }}) * ROW + run * {{ lanes }}u * COLUMNS + invocation % COLUMNS));
        }
    }
#else
    let index = group * params.seats + invocation;
#if t.staged
    let start = band_start(group * params.bands);
    let end = band_start((group + 1u) * params.bands);
#endif
    if (invocation < params.seats) & (index < params.blocks) {
        let block = find_block(index);
        let states = fold_block(block, block.x);
#if t.staged
#call(at, run) each_run(outputs[0])
        let at = {{ at }} - params.{{ outputs[0].name }}_origin - start;
#for state in run
        if {{ loop.index0 }}u < block.results0 { staged[at + {{ loop.index0 }}u] = states[{{ state }}]; }
#endfor
#endcall
#else
        store(block, states);
#endif
    }
#if t.staged
    workgroupBarrier();
#for x in outputs
    {{ x.name }}_flush(params.{{ x.name }}_origin + start, params.{{ x.name }}_origin + end, invocation);
#endfor
#endif
#endif
}
