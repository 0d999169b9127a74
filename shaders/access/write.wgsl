{# Writes a run of the operand `x`. src/kernel/access.rs has a sketch, and works out the indices. #}
// Writes the first `count` values, `stride` apart.
fn {{ x.name }}_write(at: u32, stride: u32, count: u32, values: array<{{ x.element_type }}, {{ x.items }}>) {
#if guarded
    if check_failed() { return; }
#endif
#if x.twin
#set twin = operands | selectattr("name", "eq", x.twin) | first
    if (count == {{ x.items }}u) & (at % {{ twin.grain }}u == 0u) {
        {{ x.twin }}_write(at, stride, count, values);
        return;
    }
#endif
#if not x.packing
#for item in range(x.items)
    if {{ item }}u < count {
        {{ x.name }}_set({{ x.name }}_locate(at + {{ item }}u * stride), values[{{ item }}]);
    }
#endfor
#else
#if x.paired
#for item in range(x.items)
    let word{{ 2 * item }} = values[{{ item }}][0];
    let word{{ 2 * item + 1 }} = values[{{ item }}][1];
#endfor
#else
#for items in x.packed_write.words
    let word{{ loop.index0 }} = 0u{% for item, bit in items %} | (values[{{ item }}] << {{ bit }}u){% endfor %};
#endfor
#endif
#if x.masked
    // The run starts and ends anywhere in a word, so it is moved up and its outer words are masked.
    let skipped = at % {{ x.per_unit }}u;
    let start = skipped * {{ 8 * x.size }}u;
    let end = start + count * {{ 8 * x.size }}u;
#for first, (low, high) in x.packed_write.stores
    if end > {{ 32 * loop.index0 }}u {
        let pair = U64(word{{ low }}, word{{ high }});
        var mask = 0xffffffffu >> ((32u - min(end - {{ 32 * loop.index0 }}u, 32u)) & 31u);
#if loop.first
        mask &= 0xffffffffu << start;
#endif
        {{ x.name }}_store({{ x.name }}_locate(at - skipped + {{ first }}u), u64_shl(pair, start).y, mask);
    }
#endfor
#else
#for first, words in x.packed_write.stores
    let unit{{ loop.index0 }} = {{ x.unit_type }}({% for word in words %}word{{ word }}, {% endfor %});
    {{ x.name }}_store({{ x.name }}_locate(at + {{ first }}u), unit{{ loop.index0 }});
#endfor
#endif
#endif
}

#if not x.packing
fn {{ x.name }}_set(place: vec2<u32>, value: {{ x.element_type }}) {
#if x.masked
    let start = place.y % {{ x.per_unit }}u * {{ 8 * x.size }}u;
    {{ x.name }}_store(place, value << start, {{ x.mask | word }} << start);
#else
    {{ x.name }}_store(place, value);
#endif
}

#endif
