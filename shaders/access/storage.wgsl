{#
Binds the operand `x`, and loads and stores the units that its bindings are arrays of. A `place` is the number of a
chunk and the index of an element in that chunk's binding.
#}
{# Repeats the caller's statements for each chunk, of which those for the chunk of `place` run. #}
#macro in_chunk()
#for chunk in range(x.chunks - 1)
    if place.x == {{ chunk }}u {
{{ caller(chunk) }}    } else
#endfor
    {
{{ caller(x.chunks - 1) }}    }
#endmacro
#for chunk in range(x.chunks)
@group(0) @binding({{ binding_numbers[x.binding + chunk] }})
#if x.masked
var<storage, read_write> {{ x.name }}_chunk{{ chunk }}: array<atomic<u32>>;
#elif x.writable
var<storage, read_write> {{ x.name }}_chunk{{ chunk }}: array<{{ x.unit_type }}>;
#else
var<storage, read> {{ x.name }}_chunk{{ chunk }}: array<{{ x.unit_type }}>;
#endif
#endfor

#if x.wide
// The place of an element of the storage.
fn {{ x.name }}_resolve(offset: U64) -> vec2<u32> {
    var place = vec2(0u, offset.x + params.{{ x.name }}.chunks[0].shift);
#for chunk in range(1, x.chunks)
    if !u64_less(offset, params.{{ x.name }}.chunks[{{ chunk }}].first) {
        place = vec2({{ chunk }}u, offset.x + params.{{ x.name }}.chunks[{{ chunk }}].shift);
    }
#endfor
    return place;
}

fn {{ x.name }}_locate(at: u32) -> vec2<u32> {
#if x.clamped
    let offset = clamp(at, params.{{ x.name }}.lowest, params.{{ x.name }}.highest);
#else
    let offset = at;
#endif
    return {{ x.name }}_resolve(u64_add(params.{{ x.name }}.base, U64(offset, 0u)));
}
#else
fn {{ x.name }}_locate(at: u32) -> vec2<u32> {
#if x.clamped
    return vec2(0u, min(at, params.{{ x.name }}.highest));
#else
    return vec2(0u, at);
#endif
}
#endif

#if x.reads
fn {{ x.name }}_load(place: vec2<u32>) -> {{ x.unit_type }} {
    var unit: {{ x.unit_type }};
#call(chunk) in_chunk()
#if x.masked
        unit = atomicLoad(&{{ x.name }}_chunk{{ chunk }}[place.y / {{ x.per_unit }}u]);
#else
        unit = {{ x.name }}_chunk{{ chunk }}[place.y / {{ x.per_unit }}u];
#endif
#endcall
    return unit;
}
#endif
#if x.masked
// Writes the bits under `mask`. Other invocations may be writing the rest of the word.
fn {{ x.name }}_store(place: vec2<u32>, bits: u32, mask: u32) {
    const PER_WORD = {{ x.per_unit }}u;
#call(chunk) in_chunk()
        if mask == 0xffffffffu {
            atomicStore(&{{ x.name }}_chunk{{ chunk }}[place.y / PER_WORD], bits);
        } else {
            if (~bits & mask) != 0u { atomicAnd(&{{ x.name }}_chunk{{ chunk }}[place.y / PER_WORD], ~mask); }
            if (bits & mask) != 0u { atomicOr(&{{ x.name }}_chunk{{ chunk }}[place.y / PER_WORD], bits & mask); }
        }
#endcall
}
#elif x.writes
fn {{ x.name }}_store(place: vec2<u32>, unit: {{ x.unit_type }}) {
#call(chunk) in_chunk()
        {{ x.name }}_chunk{{ chunk }}[place.y / {{ x.per_unit }}u] = unit;
#endcall
}
#endif

