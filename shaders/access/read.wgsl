// `count` elements, `stride` apart; the items after them hold anything.
fn {{ x.name }}_read(at: u32, stride: u32, count: u32) -> array<{{ x.element_type }}, {{ x.items }}> {
#if x.packing
#set words_per_unit = x.packing.unit // 4
#set units = (x.items * x.size + 2 * x.packing.unit - x.packing.alignment - 1) // x.packing.unit
#set words = units * words_per_unit
#for unit in range(units)
    let unit{{ unit }} = {{ x.name }}_load({{ x.name }}_locate(at + min({{ unit * x.per_unit }}u, count - 1u)));
#endfor
#for word in range(words)
    var word{{ word }} = unit{{ word // words_per_unit }}{{ "[" ~ word % words_per_unit ~ "]" if words_per_unit > 1 }};
#endfor
    // A run that starts inside a unit is moved down by the bytes before it.
    let skipped = at % {{ x.per_unit }}u * {{ x.size }}u;
#for step in [8, 4] if step < x.packing.unit and step >= x.packing.alignment
#for word in range(words - step // 4)
    word{{ word }} = select(word{{ word }}, word{{ word + step // 4 }}, (skipped & {{ step }}u) != 0u);
#endfor
#endfor
#for word in range(words) if x.packing.alignment < 4 and word * 4 < x.items * x.size
    word{{ word }} = u64_word_at(U64(word{{ word }}, word{{ [word + 1, words - 1] | min }}), skipped % 4u * 8u);
#endfor
    return array<{{ x.element_type }}, {{ x.items }}>(
#for item in range(x.items)
#set word = item * x.size // 4
#if x.size == 8
        U64(word{{ word }}, word{{ word + 1 }}),
#else
        (word{{ word }} >> {{ item * x.size % 4 * 8 }}u) & {{ x.mask | word }},
#endif
#endfor
    );
#else
    return array<{{ x.element_type }}, {{ x.items }}>(
#for item in range(x.items)
        {{ x.name }}_element({{ x.name }}_locate(at + min({{ item }}u, count - 1u) * stride)),
#endfor
    );
#endif
}

#if not x.packing
fn {{ x.name }}_element(place: vec2<u32>) -> {{ x.element_type }} {
#if x.per_unit > 1
    return ({{ x.name }}_load(place) >> (place.y % {{ x.per_unit }}u * {{ 8 * x.size }}u)) & {{ x.mask | word }};
#else
    return {{ x.name }}_load(place);
#endif
}

#endif
