{# Where the window of one result lies along tap axis `j`, relative to the tile. #}
#macro window_types()
struct Window {
    first: u32,
    count: u32,
    // Taps of the window that lie before the tile.
    skipped: u32,
}

struct Boundary {
    whole: i32,
    remainder: Count,
}

fn clipped(start: i32, end: i32, extent: u32) -> Window {
    let first = max(start, 0);
    return Window(u32(first), u32(max(min(end, i32(extent)) - first, 0)), u32(first - start));
}
#endmacro

#macro phase(j, long)
// `floor(sample * distance) % parts`, exactly, with the f32 `sample` clamped to [0, 1] and NaN as 0.
fn phase{{ j }}(sample: u32) -> Count {
    let bits = select(min(sample, 0x3f800000u), 0u, sample > 0x7f800000u);
    let dropped = 150u - (bits >> 23u);
    let scaled = u64_mul(U64((bits & 0x7fffffu) | 0x800000u, 0u), count_to_u64(params.window{{ j }}_distance));
    let whole = select(U64(), u64_shr(scaled, dropped & 63u), dropped < 64u);
    return {{ "long_divide(whole" if long else "divide(whole.x" }}, params.window{{ j }}_parts).remainder;
}
#endmacro

#macro window(j, rule, long)
#if rule == "sliding"
fn window{{ j }}(result: u32) -> Window {
    let dilation = params.window{{ j }}_dilation;
    let start = bitcast<i32>(params.window{{ j }}_origin + result * params.window{{ j }}_stride);
    let skipped = divide_up(u32(max(-start, 0)), dilation);
    let first = start + i32(skipped * dilation.value);
    let end = min(start + i32(params.window{{ j }}_span), i32(params.window{{ j }}_extent));
    return Window(u32(first), divide_up(u32(max(end - first, 0)), dilation), skipped);
}
#else
// `origin + (result * distance + lead) / parts`, with its remainder.
fn boundary{{ j }}(result: u32) -> Boundary {
#if long
    // The product can pass 2^64, so a fixed-point estimate that is at most one too small is corrected by the remainder.
    let parts = params.window{{ j }}_parts.value;
    let estimate = u64_add(u64_product(result, params.window{{ j }}_fraction), U64(params.window{{ j }}_lead_fraction, 0u)).y;
    let gained = u64_add(params.window{{ j }}_lead, u64_mul(params.window{{ j }}_rest, U64(result, 0u)));
    let remainder = u64_sub(gained, u64_mul(parts, U64(estimate, 0u)));
    let short = !u64_less(remainder, parts);
    let whole = params.window{{ j }}_origin + result * params.window{{ j }}_stride + estimate + u32(short);
    return Boundary(bitcast<i32>(whole), select(remainder, u64_sub(remainder, parts), short));
#else
    let moved = divide(params.window{{ j }}_lead + result * params.window{{ j }}_distance, params.window{{ j }}_parts);
    return Boundary(bitcast<i32>(params.window{{ j }}_origin + moved.quotient), moved.remainder);
#endif
}

#if rule == "adaptive"
fn window{{ j }}(result: u32) -> Window {
    let next = boundary{{ j }}(result + 1u);
    return clipped(boundary{{ j }}(result).whole, next.whole + i32(!count_equal(next.remainder, Count())), params.window{{ j }}_extent);
}
#else
{{ phase(j, long) }}
fn window{{ j }}(result: u32, phase: Count) -> Window {
    let boundary = boundary{{ j }}(result);
    let start = boundary.whole + i32(!count_less(count_add(boundary.remainder, phase), params.window{{ j }}_parts.value));
    return clipped(start, start + i32(params.window{{ j }}_span), params.window{{ j }}_extent);
}
#endif
#endif
#endmacro

{# The window of tap axis `j` at `result`. Fractional ones find their sample at `offsets.samples0` and so on. #}
{% macro find_window(j, rule, result, offsets) -%}
#if rule is mapping
#set samples = "samples" ~ rule.fractional.sample
window{{ j }}({{ result }}, phase{{ j }}({{ samples }}_read({{ offsets }}.{{ samples }}, 0u, 1u)[0]))
{%- else -%}
window{{ j }}({{ result }})
{%- endif %}
{%- endmacro %}
