{# Expressions on the bits of elements: a u32 with the element in its low bits, or a U64. Types are given by name. #}

{% macro real_part(type, x) -%}
#if type == "c32"
({{ x }} & 0xffffu)
{%- else -%}
{{ x }}.x
{%- endif %}
{%- endmacro %}

{% macro imaginary_part(type, x) -%}
#if type == "c32"
({{ x }} >> 16u)
{%- else -%}
{{ x }}.y
{%- endif %}
{%- endmacro %}

{% macro is_nonzero(type, x) -%}
#set sign = types[type].sign if types[type].float else 0
#if types[type].complex
({{ is_nonzero(types[type].real, real_part(type, x)) }} | {{ is_nonzero(types[type].real, imaginary_part(type, x)) }})
{%- elif types[type].size == 8 -%}
any(({{ x }} & ~{{ sign | pair }}) != U64())
{%- else -%}
(({{ x }} & ~{{ sign | word }}) != 0u)
{%- endif %}
{%- endmacro %}

{# From the types whose every value is an i32. #}
{% macro to_i32(type, x) -%}
#if type == "bool"
i32({{ x }} != 0u)
{%- elif type == "i8" -%}
(bitcast<i32>({{ x }} << 24u) >> 24u)
{%- else -%}
bitcast<i32>({{ x }})
{%- endif %}
{%- endmacro %}

{# From the types whose every value is an f32. #}
{% macro to_f32(type, x) -%}
#if type == "f16"
f32_from_f16({{ x }})
{%- elif type == "bf16" -%}
({{ x }} << 16u)
{%- elif type == "f32" -%}
{{ x }}
{%- else -%}
bitcast<u32>(f32({{ to_i32(type, x) }}))
{%- endif %}
{%- endmacro %}

{% macro to_i64(type, x) -%}
#if type == "i64"
{{ x }}
{%- elif type == "u32" -%}
U64({{ x }}, 0u)
{%- elif type == "f64" -%}
i64_from_number({{ to_number(type, x) }})
{%- elif types[type].float -%}
i64_from_f32({{ to_f32(type, x) }})
{%- else -%}
u64_from_i32({{ to_i32(type, x) }})
{%- endif %}
{%- endmacro %}

{% macro to_number(type, x) -%}
#if types[type].float
number_from_float({{ x if type == "f64" else "U64(" ~ x ~ ", 0u)" }}, {{ types[type].format }})
{%- else -%}
number_from_i64({{ to_i64(type, x) }})
{%- endif %}
{%- endmacro %}

{# Rounds once, to nearest even. #}
{% macro convert(from, to, x) -%}
#if from == to
{{ x }}
{%- elif to == "bool" -%}
u32({{ is_nonzero(from, x) }})
{%- elif types[to].complex -%}
#set real = convert(from, types[to].real, x)
#set imaginary = convert(types[from].real, types[to].real, imaginary_part(from, x)) if types[from].complex else "0u"
{{ "(" ~ real ~ " | (" ~ imaginary ~ " << 16u))" if to == "c32" else "U64(" ~ real ~ ", " ~ imaginary ~ ")" }}
{%- elif types[from].complex -%}
{{ convert(types[from].real, to, real_part(from, x)) }}
{%- elif to == "i64" -%}
{{ to_i64(from, x) }}
{%- elif not types[to].float -%}
({{ to_i64(from, x) }}.x{{ " & 0xffu" if types[to].size == 1 }})
{%- elif to != "f64" and from in ["i32", "u32", "i64"] -%}
float_from_i64({{ to_i64(from, x) }}, {{ types[to].format }})
{%- elif "f64" in [from, to] -%}
float_from_number({{ to_number(from, x) }}, {{ types[to].format }}){{ ".x" if to != "f64" }}
{%- elif to == "f32" -%}
{{ to_f32(from, x) }}
{%- else -%}
{{ to }}_from_f32({{ to_f32(from, x) }})
{%- endif %}
{%- endmacro %}
