{# Binds the operand `x`, and loads and stores the units that its bindings are arrays of. #}
#macro in_chunk()
#if x.chunks == 1
    {{ caller(x.name ~ "_chunk0[place.y / " ~ x.per_unit ~ "u]") }}
#else
#for chunk in range(x.chunks)
    {{ "} else " if not loop.first }}{{ "if place.x == " ~ chunk ~ "u " if not loop.last }}{
        {{ caller(x.name ~ "_chunk" ~ chunk ~ "[place.y / " ~ x.per_unit ~ "u]") }}
#endfor
    }
#endif
#endmacro
#for chunk in range(x.chunks)
@group(0) @binding({{ x.binding + chunk }})
var<storage, {{ "read_write" if x.writable else "read" }}> {{ x.name }}_chunk{{ chunk }}: array<{{ "atomic<u32>" if x.masked else x.unit_type }}>;
#endfor

#if x.wide
// The chunk that holds an element of the storage, and the element's index in that chunk's binding.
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
#call(cell) in_chunk()
unit = {{ "atomicLoad(&" ~ cell ~ ")" if x.masked else cell }};
{%- endcall %}
    return unit;
}
#endif
#if x.masked
// Writes the bits under `mask`. Other invocations may be writing the rest of the word.
fn {{ x.name }}_store(place: vec2<u32>, bits: u32, mask: u32) {
#call(cell) in_chunk()
if mask == 0xffffffffu {
        atomicStore(&{{ cell }}, bits);
    } else {
        if (~bits & mask) != 0u { atomicAnd(&{{ cell }}, ~mask); }
        if (bits & mask) != 0u { atomicOr(&{{ cell }}, bits & mask); }
    }
{%- endcall %}
}
#elif x.writes
fn {{ x.name }}_store(place: vec2<u32>, unit: {{ x.unit_type }}) {
#call(cell) in_chunk()
{{ cell }} = unit;
{%- endcall %}
}
#endif

