{# Where the window of one result lies along tap axis `j`, relative to the tile. #}
#macro window(j, rule)
#if rule == "sliding"
fn window{{ j }}(result: u32) -> Window {
    let dilation = params.window{{ j }}_dilation;
    let start = bitcast<i32>(params.window{{ j }}_origin + result * params.window{{ j }}_stride);
    let skipped = divide_up(u32(max(-start, 0)), dilation);
    let first = start + i32(skipped * dilation.value);
    let end = min(start + i32(params.window{{ j }}_span), i32(params.window{{ j }}_extent));
    return Window(u32(first), divide_up(u32(max(end - first, 0)), dilation), skipped);
}
#elif rule == "adaptive"
// floor(result * inputs / outputs), and whether that dropped a remainder. The product can pass 2^64, so a fixed-point
// estimate that is at most one too small is corrected by the exact remainder.
fn boundary{{ j }}(result: u32) -> vec2<i32> {
    let outputs = params.window{{ j }}_outputs;
    let estimate = u64_add(u64_product(result, params.window{{ j }}_fraction), U64(params.window{{ j }}_lead_fraction, 0u)).y;
    let gained = u64_add(params.window{{ j }}_lead, u64_mul(params.window{{ j }}_rest, U64(result, 0u)));
    let remainder = u64_sub(gained, u64_mul(outputs, U64(estimate, 0u)));
    let whole = params.window{{ j }}_origin + result * params.window{{ j }}_stride + estimate + u32(!u64_less(remainder, outputs));
    return vec2(bitcast<i32>(whole), i32(any(remainder != U64()) & any(remainder != outputs)));
}

fn window{{ j }}(result: u32) -> Window {
    let start = boundary{{ j }}(result).x;
    let next = boundary{{ j }}(result + 1u);
    let first = max(start, 0);
    let end = min(next.x + next.y, i32(params.window{{ j }}_extent));
    return Window(u32(first), u32(max(end - first, 0)), u32(first - start));
}
#endif
#endmacro
