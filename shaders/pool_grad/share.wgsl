{# What a window gives to its inputs. #}
#include "pool_grad/windows.wgsl"
#if key.has_indices
#include "pool_grad/indices.wgsl"
#endif
#if key.share.lp
#include "pool_grad/lp.wgsl"
#endif
#if key.checks
#include "lib/status.wgsl"
#endif

// A window, and what is stored for it. Each item is from another plane; they are neighbours along axis 0.
struct Window {
    spans: array<Span, RANK>,
#for x in operands if x.name in key.share.operands
    {{ x.name }}: array<{{ x.element_type }}, {{ x.items }}>,
#endfor
}

fn load_window(at: array<u32, RANK>, items: u32) -> Window {
    return Window(
        find_spans(at),
#for name in key.share.operands
        {{ name }}_read({{ name }}_offset(at), params.axes[0].strides.{{ name }}, items),
#endfor
    );
}

#if key.share.by_count
// The taps of a sliding window that count towards the divisor of its average.
fn counted_taps(axis: u32, span: Span) -> Count {
    let skipped = taps_before(axis, span, params.axes[axis].counted_start);
    return count_sub(taps_before(axis, span, params.axes[axis].counted_end), skipped);
}

#endif
// The window's gradient, divided among the taps that have a share in it.
fn share_of(window: Window, item: u32) -> Real {
    let grad = value_of(window.x[item]);
#if key.share.by_constant
    return quotient(grad, real_from_bits(params.constants.divisor));
#elif key.share.by_count
    var taps = real_from_bits(params.constants.divisor);
#for axis, rule in key.rules
#if rule.sliding
    taps *= real_from_count(counted_taps({{ axis }}u, window.spans[{{ axis }}]));
#else
    taps *= real_from_count(window.spans[{{ axis }}].taps);
#endif
#endfor
    return quotient(grad, taps);
#elif key.share.infinite_power
    return quotient(grad, real_from_bits(window.ties[item]));
#else
    return grad;
#endif
}
