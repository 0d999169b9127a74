{# Without a formula there is one input, so a tap axis has one stride. #}
{% macro tap_stride(x, axis) -%}
params.tap_axes[{{ axis }}].{{ "strides." ~ x.name if "before" in operator.formulas else "stride" }}
{%- endmacro %}

{# Defines the function `name`, which loads a microtile of the operand `x` as a `Run` for each item. #}
{% macro load(name, x, Run) -%}
fn {{ name }}(vector: Vector, microtile: Microtile) -> array<{{ Run }}, ITEMS> {
    let at = select(microtile.{{ x.name }}, params.{{ x.name }}.origin, is_empty(microtile));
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
