{# Without a formula there is one input, so a tap axis has one stride. #}
{% macro tap_stride(x, axis) -%}
params.tap_axes[{{ axis }}].{{ "strides." ~ x.name if "before" in operator.formulas else "stride" }}
{%- endmacro %}

{# Defines the function `name`, which loads a microtile of the operand `x` as a `Run` for each item. #}
{% macro load(name, x, Run) -%}
fn {{ name }}(vector: Vector, microtile: Microtile) -> array<{{ Run }}, ITEMS> {
#if x.one_per_result
    let at = vector.{{ x.name }};
#else
    let at = select(microtile.{{ x.name }}, params.{{ x.name }}.origin{{ " / RUN * RUN" if x.in_step }}, is_empty(microtile));
#endif
    let count = taps_to_load(microtile);
    let item_stride = {{ "0u" if x.repeats_items else "params.result_axes[0].strides." ~ x.name }};
    let tap_stride = {{ "0u" if x.repeats_taps else tap_stride(x, 0) }};
#if x.loading == "rows"
    return array<{{ Run }}, ITEMS>(
#for item in range(traversal.items)
        {{ x.name }}_read(at + min({{ item }}u, vector.items - 1u) * item_stride, tap_stride, count),
#endfor
    );
#elif x.loading == "columns"
#for tap in range(run)
    let row{{ tap }} = {{ x.name }}_read(at + min({{ tap }}u, count - 1u) * tap_stride, item_stride, vector.items);
#endfor
    return array<{{ Run }}, ITEMS>(
#for item in range(traversal.items)
        {{ Run }}({% for tap in range(run) %}row{{ tap }}[{{ item }}], {% endfor %}),
#endfor
    );
#else
    let dense = {{ x.name }}_read(at, 1u, vector.items * count);
    return array<{{ Run }}, ITEMS>(
#for places in traversal.dense_places
        {{ Run }}({% for place in places %}dense[{{ place }}], {% endfor %}),
#endfor
    );
#endif
}
{%- endmacro %}

{# The place in a microtile of the element of the input `name` for one tap. A compiler can then share the work on it. #}
{% macro place_of(name, item, tap) -%}
#for x in traversal.tapped if x.name == name
[{{ 0 if x.repeats_items else item }}][{{ 0 if x.repeats_taps else tap }}]
{%- endfor %}
{%- endmacro %}

{# Calls the formula `name` for one tap of the microtile `loaded`. #}
{% macro values_at(name, loaded, item, tap) -%}
#set formula = operator.formulas[name]
{{ name }}_values(
{%- for x in formula.inputs %}{{ loaded }}.{{ x.name }}{{ place_of(x.name, item, tap) }}, {% endfor -%}
{%- if formula.uses_position %}position_of({{ loaded }}, {{ item }}u, {{ tap }}u){% endif -%}
)
{%- endmacro %}

{# What the operator takes for that tap. #}
{% macro term_at(loaded, item, tap) -%}
{{ values_at("before", loaded, item, tap) }}{{ ".value0" if not operator.takes_all_terms }}
{%- endmacro %}
