{#
For runs that are not whole stores. A workgroup takes whole bands, which are the blocks that make up one stretch of the
dense outputs, and stores their results from workgroup memory.
#}
// The results before a band, or all of them for a band past the last.
fn band_start(band: u32) -> u32 {
    let place = divide(band, params.bands_per_line);
    return min(place.quotient * params.line_results + place.remainder * params.band_results, params.results);
}

#for x in outputs
#set finish = finishers[loop.index0] if t.stages_states else ""
#set rounds = (volume + x.items - 1) // x.items
// Longer than its contents, so that a compiler can tell that the constant offsets below need no bounds checks.
var<workgroup> {{ x.name }}_staged: array<{{ Folded if t.stages_states else x.element_type }}, {{ rounds * x.items }}u * WORKGROUP + {{ items + x.items }}u>;

// `count` results, from the staged one number `first` on.
fn {{ x.name }}_unstage(first: u32, count: u32) -> array<{{ x.element_type }}, {{ x.items }}> {
    return array<{{ x.element_type }}, {{ x.items }}>(
        {% for item in range(x.items) %}{{ finish }}({{ x.name }}_staged[first + min({{ item }}u, count - 1u)]), {% endfor %}
    );
}

// Neighbours store neighbouring words. Only the first and the last word can be shared with another workgroup.
fn {{ x.name }}_flush(start: u32, end: u32, invocation: u32) {
    const ITEMS = {{ x.items }}u;
    let words = vec2((start + ITEMS - 1u) / ITEMS, end / ITEMS);
    let first = (0u - start) % ITEMS + invocation % WORKGROUP * ITEMS;
    // Words past the end are made too, from whatever is there, since branches would cost more.
#for round in range(rounds)
    let word{{ round }} = {{ x.name }}_unstage(first + {{ round }}u * WORKGROUP * ITEMS, ITEMS);
#endfor
#for round in range(rounds)
    if words.x + invocation + {{ round }}u * WORKGROUP < words.y {
        {{ x.name }}_write((words.x + invocation + {{ round }}u * WORKGROUP) * ITEMS, 1u, ITEMS, word{{ round }});
    }
#endfor
#if x.items > 1
    let ragged = select(vec2(max(words.x, words.y) * ITEMS, end), vec2(start, min(words.x * ITEMS, end)), invocation == 0u);
    if (invocation < 2u) & (ragged.x < ragged.y) {
        {{ x.name }}_write(ragged.x, 1u, ragged.y - ragged.x, {{ x.name }}_unstage(ragged.x - start, ragged.y - ragged.x));
    }
#endif
}

#endfor
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let group = workgroup_number(id);
    let index = group * params.seats + invocation;
    let start = band_start(group * params.bands);
    let end = band_start((group + 1u) * params.bands);
    if (invocation < params.seats) & (index < params.blocks) {
        let block = find_block(index);
        let states = fold_block(block);
#for x in outputs
#set finish = "" if t.stages_states else finishers[loop.index0]
#call(at, run) each_run(x)
        let at = min({{ at }} - params.{{ x.name }}.origin - start, {{ volume }}u * WORKGROUP);
#for state in run
        if {{ loop.index0 }}u < block.results0 { {{ x.name }}_staged[at + {{ loop.index0 }}u] = {{ finish }}(states[{{ state }}]); }
#endfor
#endcall
#endfor
    }
    workgroupBarrier();
#for x in outputs
    {{ x.name }}_flush(params.{{ x.name }}.origin + start, params.{{ x.name }}.origin + end, invocation);
#endfor
}
