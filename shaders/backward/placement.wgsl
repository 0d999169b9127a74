{#
Where whole windows lie, and which input an index names. Unlike `window.wgsl` this does not clip windows to the tile,
since an index is judged by all of its window. Coordinates count from the start of the padding.
#}
#from "lib/convert.wgsl" import convert
#from "traversal/window.wgsl" import phase
#if operator.long
fn count_mul(a: Count, b: Count) -> Count { return u64_mul(a, b); }
fn count_of(a: U64) -> Count { return a; }
#else
fn count_mul(a: Count, b: Count) -> Count { return a * b; }
fn count_of(a: U64) -> Count { return a.x; }
#endif

fn count_divide_up(a: Count, b: {{ "LongDivisor" if operator.long else "Divisor" }}) -> Count {
    let division = count_divide(a, b);
    return count_add(division.quotient, count_from(u32(!count_equal(division.remainder, Count()))));
}

// `a - b`, or zero if that would be negative.
fn count_excess(a: Count, b: Count) -> Count {
    return count_sub(count_max(a, b), b);
}

struct Span {
    start: Count,
    taps: Count,
}

// One window, or one for each item if they differ only in their batch coordinates.
struct Window {
#for x in operands if not x.plain and not x.writes
    {{ x.name }}: u32,
#endfor
#for i in t.plane
    span{{ i }}: Span,
#endfor
}

#for i in t.plane
#set rule = t.lines[i].rule
#set p = "params.line" ~ i
{{ phase(i, operator.long) if rule is mapping }}
fn span{{ i }}(window: Window, number: u32) -> Span {
    let travel = count_times({{ p }}_distance.value, number);
#if rule == "sliding"
    return Span(count_add({{ p }}_origin, travel), {{ p }}_kernel);
#elif rule == "adaptive"
    let moved = count_add({{ p }}_lead, travel);
    let start = count_divide(moved, {{ p }}_parts).quotient;
    let end = count_divide_up(count_add(moved, {{ p }}_distance.value), {{ p }}_parts);
    return Span(count_add({{ p }}_origin, start), count_sub(end, start));
#else
#set samples = "samples" ~ rule.fractional.sample
    let lead = count_add({{ p }}_lead, phase{{ i }}({{ samples }}_read(window.{{ samples }}, 0u, 1u)[0]));
    return Span(count_add({{ p }}_origin, count_divide(count_add(lead, travel), {{ p }}_parts).quotient), {{ p }}_kernel);
#endif
}

#endfor
// `at` counts windows from the tile's first, but along the other lines it counts elements.
fn find_window(at: array<u32, {{ t.lines | length }}>) -> Window {
    var window: Window;
#for x in operands if not x.plain and not x.writes
    window.{{ x.name }} = params.{{ x.name }}.origin
{%- for i in range(t.lines | length) if not t.lines[i] or x.name != "input" %} + at[{{ i }}] * params.{{ x.name }}_line{{ i }}{% endfor %};
#endfor
#for i in t.plane
    window.span{{ i }} = span{{ i }}(window, at[{{ i }}]);
#endfor
    return window;
}

#if t.indices
#set index_type = t.indices.dtype
struct Named {
    // Whether it is an input that the window reads.
    valid: bool,
#for i in t.plane
    at{{ i }}: Count,
#endfor
}

fn index_value(bits: {{ types[index_type].bits }}) -> U64 {
    return {{ convert(index_type, "i64", "bits") }};
}

fn named_input(window: Window, index: U64) -> Named {
    var named: Named;
    var rest = count_of(index);
    named.valid = {{ "(index.y == 0u) & " if not operator.long }}count_less(rest, params.positions);
#for i in t.plane
#set p = "params.line" ~ i
#set dilated = t.lines[i].dilated
    {
        let span = window.span{{ i }};
#if loop.last
        let digit = rest;
#else
        let split = count_divide(rest, {{ p }}_radix);
        let digit = split.remainder;
        rest = split.quotient;
#endif
#if t.indices.in_window
        named.at{{ i }} = count_add(span.start, {{ "count_mul(digit, " ~ p ~ "_dilation.value)" if dilated else "digit" }});
        named.valid &= count_less(digit, span.taps) & count_less(count_sub(named.at{{ i }}, {{ p }}_before), {{ p }}_inputs);
#else
        named.at{{ i }} = count_add(digit, {{ p }}_before);
        let offset = count_sub(named.at{{ i }}, span.start);
#if dilated
        named.valid &= count_less(offset, {{ p }}_span) & count_equal(count_divide(offset, {{ p }}_dilation).remainder, Count());
#else
        named.valid &= count_less(offset, span.taps);
#endif
#endif
    }
#endfor
    return named;
}

#endif
