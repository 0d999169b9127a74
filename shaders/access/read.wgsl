{# Reads a run of the operand `x`. src/kernel/access.rs has a sketch, and works out the indices. #}
// `count` elements, `stride` apart; the items after them hold anything.
fn {{ x.name }}_read(at: u32, stride: u32, count: u32) -> array<{{ x.element_type }}, {{ x.items }}> {
#if x.packing
#for first in x.packed_read.units
    let unit{{ loop.index0 }} = {{ x.name }}_load({{ x.name }}_locate(at + min({{ first }}u, count - 1u)));
#endfor
#for unit, place in x.packed_read.words
#if x.unit_is_word
    var word{{ loop.index0 }} = unit{{ unit }};
#else
    var word{{ loop.index0 }} = unit{{ unit }}[{{ place }}];
#endif
#endfor
    // A run that starts inside a unit is moved down by the bytes before it.
    let skipped = at % {{ x.per_unit }}u * {{ x.size }}u;
#for word, later, bytes in x.packed_read.moves
    word{{ word }} = select(word{{ word }}, word{{ later }}, (skipped & {{ bytes }}u) != 0u);
#endfor
#for word, next in x.packed_read.shifts
    word{{ word }} = u64_word_at(U64(word{{ word }}, word{{ next }}), skipped % 4u * 8u);
#endfor
    return array<{{ x.element_type }}, {{ x.items }}>(
#for word, bit in x.packed_read.items
#if x.paired
        U64(word{{ word }}, word{{ word + 1 }}),
#else
        (word{{ word }} >> {{ bit }}u) & {{ x.mask | word }},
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
#if x.narrow
    return ({{ x.name }}_load(place) >> (place.y % {{ x.per_unit }}u * {{ 8 * x.size }}u)) & {{ x.mask | word }};
#else
    return {{ x.name }}_load(place);
#endif
}

#endif
