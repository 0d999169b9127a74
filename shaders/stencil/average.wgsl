{#
Folds a microtile into averages, through bare sums. Carrying the shrunk sums of "lib/total.wgsl" through every step
would double the work, so the rare window whose average is not finite is folded again, in loops, with whole states.
#}
#set x = operands[0]
#set volume = key.first_numbers | length
alias Folded = Real;

#if operator.kind.divide.name == "by_count"
struct Partial {
    sum: Real,
    count: u32,
}

fn partial_of(element: Input, number: u32) -> Partial { return Partial(value_of(element), 1u); }
fn combine_partials(a: Partial, b: Partial) -> Partial { return Partial(a.sum + b.sum, a.count + b.count); }

fn average_of(partial: Partial) -> Real {
    // Results past the end of an axis have no taps.
    return finite_quotient(partial.sum, Real(max(partial.count, 1u)));
}
#else
struct Partial {
    sum: Real,
}

fn partial_of(element: Input, number: u32) -> Partial { return Partial(value_of(element)); }
fn combine_partials(a: Partial, b: Partial) -> Partial { return Partial(a.sum + b.sum); }

fn average_of(partial: Partial) -> Real {
    const HALVINGS = {{ key.halvings }};
#if operator.kind.divide.name == "by_constant"
    return finite_quotient(partial.sum, settled(real_from_bits(params.constants.divisor) * power_of_two(HALVINGS)));
#else
    return partial.sum * power_of_two(-HALVINGS);
#endif
}
#endif

fn no_partial() -> Partial { return Partial(); }

fn stored0(average: Folded) -> Output0 {
#if operator.outputs[0] == "bf16"
    // The only NaN here is `REAL_NAN`, which rounding to bf16 leaves alone.
    return round_off(real_bits(average), 16u);
#else
    return output_of(average);
#endif
}

// A run may have to start at an aligned place, which is never before the run that holds the tap in `fold0`.
fn tap_at(at: u32) -> Input {
    const GRAIN = {{ x.grain }}u;
    let run = x_read(at - at % GRAIN, 1u, min(GRAIN, {{ x.items }}u));
    var element = run[0];
#for item in range(1, [x.grain, x.items] | min)
    element = select(element, run[{{ item }}], at % GRAIN == {{ item }}u);
#endfor
    return element;
}

#for axis in key.axes
#set j = loop.index0
fn refold{{ j }}(microtile: Microtile, at: u32, result: u32) -> State {
    let along = result / INNER{{ j }} % WIDTH{{ j }};
    let stride = params.axes[{{ j }}].strides.x;
    // The offset of the window's first tap, the distance between its taps, and how many it has.
    var taps = vec3(0u);
#for window in axis.windows
#set i = loop.index0
    taps = select(taps, vec3({{ window.first }}u, {{ window.spacing }}u, {{ window.taps }}u), along == {{ i }}u);
#endfor
    var state = identity();
    // Stopping at a NaN keeps data with many of them quick.
    for (var tap = 0u; (tap < taps.z) & !real_is_nan(state.sum.shrunk); tap++) {
        let offset = taps.x + tap * taps.y;
        if microtile.along[{{ j }}].start + offset < params.axes[{{ j }}].extent {
#if loop.first
            state = combine(state, lift_one(tap_at(at + bitcast<u32>(i32(offset) + LEAD) * stride)));
#else
            state = combine(state, refold{{ j - 1 }}(microtile, at + offset * stride, result));
#endif
        }
    }
    return state;
}

#endfor
fn fold_microtile(microtile: Microtile) -> array<Folded, VOLUME> {
    let sums = fold_axes(microtile);
    var averages = array<Folded, VOLUME>({% for i in range(volume) %}average_of(sums[{{ i }}]), {% endfor %});
    // This is not finite if an average is not, and takes one instruction for two of them.
    var witness = Real();
#for pair in range(volume) | batch(2)
    witness = fma(averages[{{ pair | first }}], averages[{{ pair | last }}], witness);
#endfor
    // FXC cannot index the averages by a variable, so each is named.
    for (var result = select(0u, VOLUME, real_is_finite(witness)); result < VOLUME; result++) {
        var average = averages[0];
#for i in range(1, volume)
        average = select(average, averages[{{ i }}], result == {{ i }}u);
#endfor
        if !real_is_finite(average) {
            average = unrounded(refold{{ key.axes | length - 1 }}(microtile, microtile.x, result));
        }
        average = select(average, real_from_bits(REAL_NAN), real_is_nan(average));
#for i in range(volume)
        averages[{{ i }}] = select(averages[{{ i }}], average, result == {{ i }}u);
#endfor
    }
    return averages;
}
