{#
What a window gives to the inputs in a box: `load_share` requests what it needs from memory, and `give` adds it to `sums`.
#}
struct Share {
    grad: array<{{ operands[0].element_type }}, LANES>,
#for x in operands if x.name in ["index", "norm", "ties"]
    {{ x.name }}: array<{{ x.element_type }}, LANES>,
#endfor
}

fn load_share(visit: Visit) -> Share {
    return Share(
#for x in operands if x.name in ["x", "index", "norm", "ties"]
        {{ x.name }}_read(visit.window.{{ x.name }}, params.{{ x.name }}_lane, visit.lanes),
#endfor
    );
}

#macro has_lane(lane)
{{ "(" ~ lane ~ "u < visit.lanes)" if t.ragged_lanes else "true" -}}
#endmacro
#if t.indices
// Returns whether every index is valid.
fn give(box: Box, visit: Visit, share: Share) -> bool {
    var valid = true;
#for lane in range(t.lanes)
    {
        let named = named_input(visit.window, index_value(share.index[{{ lane }}]));
        var inside = named.valid & {{ has_lane(lane) }};
        var cell = visit.cell + {{ lane }}u * params.lane_pitch;
#for i in t.plane
        let offset{{ i }} = count_sub(named.at{{ i }}, box.start{{ i }});
        inside &= count_less(offset{{ i }}, count_from(box.len{{ i }}));
        cell += count_to_u64(offset{{ i }}).x * params.line{{ i }}_pitch;
#endfor
        if inside { sums[cell % CAPACITY] {{ "+=" if t.overlapping else "=" }} value_of(share.grad[{{ lane }}]); }
        valid &= named.valid | !{{ has_lane(lane) }};
    }
#endfor
    return valid;
}
#else
#for i in t.plane
fn taps_before{{ i }}(span: Span, end: Count) -> Count {
    let distance = count_excess(end, span.start);
    return count_min(span.taps, {{ "count_divide_up(distance, params.line" ~ i ~ "_dilation)" if t.lines[i].dilated else "distance" }});
}

#endfor
#if t.share == "lp"
// `grad` times the derivative of the norm by `x`.
fn lp_term(grad: Real, x: Real, norm: Real) -> Real {
    let size = abs(x);
    let power = real_from_bits(params.power);
    let undefined = real_is_nan(norm) | !real_is_finite(x);
    var slope = Real(1.0);
    if !real_is_nan(x) & (size == 0.0) {
        return Real();
    } else if !real_is_finite(power) {
        if !real_is_nan(norm) & real_is_finite(x) & (!real_is_finite(norm) | (size < norm)) { return Real(); }
    } else if power != 1.0 {
        let ratio = select(Real(), quotient(size, norm), real_is_finite(norm));
        let at_zero = select(real_from_bits(params.infinity), Real(), power > 1.0);
        slope = select(select(real_exp((power - 1.0) * real_log(ratio)), at_zero, ratio == 0.0), ratio, power == 2.0);
    }
    let term = select(grad, -grad, x < 0.0) * slope;
    return select(term, real_from_bits(params.nan), select(undefined, real_is_nan(x), power == 1.0));
}

#endif
fn give(box: Box, visit: Visit, share: Share) -> bool {
    var cell = visit.cell;
#if t.share == "lp"
    var input = visit.window.input;
#elif t.share == "by_count"
    var divisor = Real(1.0);
#else
    let divisor = real_from_bits(params.divisor);
#endif
#for i in t.plane
#set p = "params.line" ~ i
    let span{{ i }} = visit.window.span{{ i }};
    let first{{ i }} = count_add(taps_before{{ i }}(span{{ i }}, box.start{{ i }}), count_from(visit.piece{{ i }}));
    let taps{{ i }} = count_to_u64(count_excess(taps_before{{ i }}(span{{ i }}, count_add(box.start{{ i }}, count_from(box.len{{ i }}))), first{{ i }})).x;
    let at{{ i }} = count_add(span{{ i }}.start, {{ "count_mul(first" ~ i ~ ", " ~ p ~ "_dilation.value)" if t.lines[i].dilated else "first" ~ i }});
    cell += count_to_u64(count_sub(at{{ i }}, box.start{{ i }})).x * {{ p }}_pitch;
#if t.share == "lp"
    input += count_to_u64(count_sub(at{{ i }}, {{ p }}_tile_start)).x * params.input_line{{ i }};
#elif t.share == "by_count" and t.lines[i].rule == "sliding"
    divisor *= real_from_count(count_sub(taps_before{{ i }}(span{{ i }}, {{ p }}_counted_end), taps_before{{ i }}(span{{ i }}, {{ p }}_counted_start)));
#elif t.share == "by_count"
    divisor *= real_from_count(span{{ i }}.taps);
#endif
#endfor
#for lane in range(t.lanes)
#set grad = "value_of(share.grad[" ~ lane ~ "])"
#if t.share != "lp"
    let grad{{ lane }} = quotient({{ grad }}, divisor);
#elif operands | selectattr("name", "eq", "ties") | list
    let grad{{ lane }} = {{ grad }} / max(real_from_bits(share.ties[{{ lane }}]), Real(1.0));
#else
    let grad{{ lane }} = {{ grad }};
#endif
#endfor
#for i in t.plane | reverse
    for (var tap{{ i }} = 0u; tap{{ i }} < taps{{ i }}; tap{{ i }} += params.line{{ i }}_pieces.value) {
#endfor
        let tapped = cell{% for i in t.plane %} + tap{{ i }} * params.line{{ i }}_tap_pitch{% endfor %};
#if t.share == "lp"
        let inputs = input_read(input{% for i in t.plane %} + tap{{ i }} * params.input_tap{{ i }}{% endfor %}, params.input_lane, visit.lanes);
#endif
#for lane in range(t.lanes)
        let cell{{ lane }} = (tapped + {{ "min(" ~ lane ~ "u, visit.lanes - 1u)" if t.ragged_lanes else lane ~ "u" }} * params.lane_pitch) % CAPACITY;
        let sum{{ lane }} = {{ "sums[cell" ~ lane ~ "] + " if t.overlapping }}
{%- if t.share == "lp" %}lp_term(grad{{ lane }}, value_of(inputs[{{ lane }}]), real_from_bits(share.norm[{{ lane }}]))
{%- else %}grad{{ lane }}{% endif %};
#endfor
#for lane in range(t.lanes)
        if {{ has_lane(lane) }} { sums[cell{{ lane }}] = sum{{ lane }}; }
#endfor
    {{ "}" * t.plane | length }}
    return true;
}
#endif
