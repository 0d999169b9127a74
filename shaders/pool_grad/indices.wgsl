{# Which input the saved index of a max pool names. An index has one digit for each pooled axis. #}
#from "lib/convert.wgsl" import convert

const LONG = {{ operator.long | lower }};

fn index_value(bits: {{ types[key.index_type].bits }}) -> U64 {
    return {{ convert(key.index_type, "i64", "bits") }};
}

fn named_position(axis: u32, span: Span, digit: Count) -> Count {
    if !INDEX_IN_WINDOW { return count_add(digit, params.axes[axis].padding); }
    if DILATED { return count_add(span.start, count_mul(digit, params.axes[axis].dilation.value)); }
    return count_add(span.start, digit);
}

// Whether a digit names a tap of the window that is not padding.
fn is_valid_digit(axis: u32, span: Span, digit: Count) -> bool {
    let position = named_position(axis, span, digit);
    if INDEX_IN_WINDOW {
        let input = count_sub(position, params.axes[axis].padding);
        return count_less(digit, span.taps) & count_less(input, params.axes[axis].inputs);
    }
    let offset = count_sub(position, span.start);
    if DILATED {
        let past_tap = count_divide(offset, params.axes[axis].dilation).remainder;
        return count_less(offset, params.axes[axis].extent) & count_equal(past_tap, Count());
    }
    return count_less(offset, span.taps);
}

struct Named {
    // Whether it is an input that the window reads.
    valid: bool,
    position: array<Count, RANK>,
}

fn named_input(spans: array<Span, RANK>, index: U64) -> Named {
    var named: Named;
    var rest = count_of(index);
    named.valid = (LONG | (index.y == 0u)) & count_less(rest, params.index_values);
#for axis in key.pooled
#if loop.last
    let digit{{ axis }} = rest;
#else
    let division{{ axis }} = count_divide(rest, params.axes[{{ axis }}].radix);
    let digit{{ axis }} = division{{ axis }}.remainder;
    rest = division{{ axis }}.quotient;
#endif
    named.position[{{ axis }}] = named_position({{ axis }}u, spans[{{ axis }}], digit{{ axis }});
    named.valid &= is_valid_digit({{ axis }}u, spans[{{ axis }}], digit{{ axis }});
#endfor
    return named;
}
