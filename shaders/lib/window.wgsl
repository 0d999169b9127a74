{# Where the window of one result lies along one axis. src/plan/strategy/fold/dispatch.rs has `WindowParams`. #}
#include "lib/phase.wgsl"

// The taps of a window that lie in the tile.
struct Window {
    // The coordinate of the first, counted from the start of the tile.
    first: u32,
    count: u32,
    // The taps that lie before the tile.
    skipped: u32,
}

fn sliding_window(windows: WindowParams, result: u32) -> Window {
    let start = bitcast<i32>(windows.origin + result * windows.stride);
    let skipped = divide_up(u32(max(-start, 0)), windows.dilation);
    let first = start + i32(skipped * windows.dilation.value);
    let end = min(start + i32(windows.span), i32(windows.inputs));
    return Window(u32(first), divide_up(u32(max(end - first, 0)), windows.dilation), skipped);
}

// The coordinate `whole + remainder / parts`.
struct Boundary {
    whole: i32,
    remainder: Count,
}

// `origin + (lead + result * distance) / parts`, exactly.
fn boundary(windows: WindowParams, result: u32) -> Boundary {
#if operator.long
    // The product can pass 2^64. So a fixed-point estimate, which is at most one too small, is corrected by the
    // remainder.
    let parts = windows.parts.value;
    let estimate = u64_add(u64_product(result, windows.rest_fraction), U64(windows.lead_fraction, 0u)).y;
    let gained = u64_add(windows.lead, u64_mul(windows.rest, U64(result, 0u)));
    let remainder = u64_sub(gained, u64_mul(parts, U64(estimate, 0u)));
    let short = !u64_less(remainder, parts);
    let whole = windows.origin + result * windows.stride + estimate + u32(short);
    return Boundary(bitcast<i32>(whole), select(remainder, u64_sub(remainder, parts), short));
#else
    let moved = divide(windows.lead + result * windows.distance, windows.parts);
    return Boundary(bitcast<i32>(windows.origin + moved.quotient), moved.remainder);
#endif
}

fn clipped(start: i32, end: i32, inputs: u32) -> Window {
    let first = max(start, 0);
    return Window(u32(first), u32(max(min(end, i32(inputs)) - first, 0)), u32(first - start));
}

// It runs from its own boundary, rounded down, to the next, rounded up.
fn adaptive_window(windows: WindowParams, result: u32) -> Window {
    let next = boundary(windows, result + 1u);
    let end = next.whole + i32(!count_equal(next.remainder, Count()));
    return clipped(boundary(windows, result).whole, end, windows.inputs);
}

// The sample moves every boundary by the same fraction of a coordinate, before it is rounded down.
fn fractional_window(windows: WindowParams, result: u32, sample: u32) -> Window {
    let unmoved = boundary(windows, result);
    let remainder = count_add(unmoved.remainder, phase(sample, windows.distance, windows.parts));
    let start = unmoved.whole + i32(!count_less(remainder, windows.parts.value));
    return clipped(start, start + i32(windows.span), windows.inputs);
}
