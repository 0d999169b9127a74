// Writes the first `count` values, `stride` apart.
fn {{ x.name }}_write(at: u32, stride: u32, count: u32, values: array<{{ x.element_type }}, {{ x.items }}>) {
#if guarded
    if check_failed() { return; }
#endif
#if x.packing
#set words = (x.items * x.size + 3) // 4
#for word in range(words)
#if x.size == 8
    let word{{ word }} = values[{{ word // 2 }}][{{ word % 2 }}];
#else
    let word{{ word }} =
{%- for item in range(x.items) if item * x.size // 4 == word -%}
{{ " |" if not loop.first }} (values[{{ item }}] << {{ item * x.size % 4 * 8 }}u)
{%- endfor %};
#endif
#endfor
#endif
#if x.packing and not x.masked
#set words_per_unit = x.packing.unit // 4
#for unit in range(words // words_per_unit)
    {{ x.name }}_store({{ x.name }}_locate(at + {{ unit * x.per_unit }}u), {{ x.unit_type }}(
{%- for word in range(words_per_unit) %}{{ ", " if not loop.first }}word{{ unit * words_per_unit + word }}{% endfor %}));
#endfor
#elif x.packing
    // The run starts and ends anywhere in a word, so it is moved up and its outer words are masked.
    let skipped = at % {{ x.per_unit }}u;
    let start = skipped * {{ 8 * x.size }}u;
    let end = start + count * {{ 8 * x.size }}u;
#for word in range((x.items * x.size + 7 - x.packing.alignment) // 4)
    if end > {{ 32 * word }}u {
        let pair = U64({{ "word" ~ (word - 1) if word > 0 else "0u" }}, {{ "word" ~ word if word < words else "0u" }});
        let mask = (0xffffffffu >> ((32u - min(end - {{ 32 * word }}u, 32u)) & 31u)){{ " & (0xffffffffu << start)" if word == 0 }};
        {{ x.name }}_store({{ x.name }}_locate(at - skipped + {{ word * x.per_unit }}u), u64_shl(pair, start).y, mask);
    }
#endfor
#else
#for item in range(x.items)
    if {{ item }}u < count {
        {{ x.name }}_set({{ x.name }}_locate(at + {{ item }}u * stride), values[{{ item }}]);
    }
#endfor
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
