{#
Where the windows of a pool lie. They are not clipped to the tile, since an index is judged by all of its window.

Windows are numbered from the tile's first. A `Count` along a pooled axis is the position of an input, from the start of
the padding. An argument `axis` is always a constant, and `params.axes` is explained in the planner's `axes.rs`.
#}
#include "lib/phase.wgsl"
#from "lib/coordinates.wgsl" import coordinates

const RANK = {{ key.rank }}u;
const DILATED = {{ key.dilated | lower }};
const EVENLY_SPACED = {{ key.evenly_spaced | lower }};
const HAS_INDICES = {{ key.has_indices | lower }};
// Whether an index counts the taps of its window, and not the inputs of its plane.
const INDEX_IN_WINDOW = {{ key.index_in_window | lower }};

{{ coordinates("coordinates", key.rank) }}
#for x in operands if not x.plain
fn {{ x.name }}_offset(at: array<u32, RANK>) -> u32 {
    var offset = params.{{ x.name }}.origin;
#for axis in range(key.rank)
    offset += at[{{ axis }}] * params.axes[{{ axis }}].strides.{{ x.name }};
#endfor
    return offset;
}

#endfor
// A window along one axis.
struct Span {
    start: Count,
    taps: Count,
}

fn sliding_span(axis: u32, number: u32) -> Span {
    let travel = count_times(params.axes[axis].stride.value, number);
    return Span(count_add(params.axes[axis].origin, travel), params.axes[axis].kernel);
}

fn adaptive_span(axis: u32, number: u32) -> Span {
    let stride = params.axes[axis].stride.value;
    let travel = count_add(params.axes[axis].lead, count_times(stride, number));
    let start = count_divide(travel, params.axes[axis].parts).quotient;
    let end = count_divide_up(count_add(travel, stride), params.axes[axis].parts);
    return Span(count_add(params.axes[axis].origin, start), count_sub(end, start));
}

fn fractional_span(axis: u32, number: u32, sample: u32) -> Span {
    let stride = params.axes[axis].stride.value;
    let lead = count_add(params.axes[axis].lead, phase(sample, stride, params.axes[axis].parts));
    let start = count_divide(count_add(lead, count_times(stride, number)), params.axes[axis].parts).quotient;
    return Span(count_add(params.axes[axis].origin, start), params.axes[axis].kernel);
}

// The spans of the window `at`. Those of batch axes are unused.
fn find_spans(at: array<u32, RANK>) -> array<Span, RANK> {
    var spans: array<Span, RANK>;
#for axis, rule in key.rules
#if rule.sliding
    spans[{{ axis }}] = sliding_span({{ axis }}u, at[{{ axis }}]);
#elif rule.adaptive
    spans[{{ axis }}] = adaptive_span({{ axis }}u, at[{{ axis }}]);
#else
    let sample{{ axis }} = {{ rule.samples }}_read({{ rule.samples }}_offset(at), 0u, 1u)[0];
    spans[{{ axis }}] = fractional_span({{ axis }}u, at[{{ axis }}], sample{{ axis }});
#endif
#endfor
    return spans;
}

// The taps of a window that lie before the position `end`.
fn taps_before(axis: u32, span: Span, end: Count) -> Count {
    var taps = count_excess(end, span.start);
    if DILATED { taps = count_divide_up(taps, params.axes[axis].dilation); }
    return count_min(span.taps, taps);
}

// The position of the tile's input number `input`.
fn position_of(axis: u32, input: u32) -> Count {
    return count_add(params.axes[axis].tile_start, count_from(input));
}

// The first window that can start at least `distance` after the tile's first.
fn first_window_after(axis: u32, distance: Count) -> u32 {
    var travel = count_min(distance, params.axes[axis].most_travel);
    if !EVENLY_SPACED {
        travel = count_excess(count_mul(travel, params.axes[axis].parts.value), params.axes[axis].slack);
    }
    return count_low_word(count_divide_up(travel, params.axes[axis].stride));
}

// The first window that can reach the tile's input number `input`, or a later input.
fn first_window_reaching(axis: u32, input: u32) -> u32 {
    return first_window_after(axis, count_excess(position_of(axis, input), params.axes[axis].first_reach));
}
