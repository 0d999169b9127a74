{#
The averages of a block, from bare sums. Carrying the shrunk sums of "lib/total.wgsl" through every step would double the
work, so the rare window whose average is not finite is folded again, in loops, with the operator's own states.
#}
#set kind = operator.kind
#set counted = kind.divide == "by_count"
#set Averages = "array<Real, " ~ volume ~ ">"
struct Bare {
    sum: Real,
#if counted
    count: u32,
#endif
}

fn bare_of(element: Input) -> Bare {
    return Bare(value_of(element){{ ", 1u" if counted }});
}

fn bare_add(a: Bare, b: Bare) -> Bare {
    return Bare(a.sum + b.sum{{ ", a.count + b.count" if counted }});
}

#set halved = kind.term.halved | default(0)
fn average_of(bare: Bare) -> Real {
#if kind.divide.by_halving is defined
    return bare.sum * power_of_two({{ halved - kind.divide.by_halving }});
#elif counted
    // Places past the end of a line have no taps.
    return finite_quotient(bare.sum, Real(max(bare.count, 1u)));
#else
    return finite_quotient(bare.sum, settled(real_from_bits(params.constants.divisor) * power_of_two(-{{ halved }})));
#endif
}

// The only NaN here is `REAL_NAN`, which rounding to bf16 leaves alone.
fn rounded_average(average: Real) -> Output0 {
    return {{ "round_off(real_bits(average), 16u)" if operator.outputs[0] == "bf16" else "output_of(average)" }};
}

// A run may have to start at an aligned place, which is never before the run that holds the tap in `fold0`.
fn tap_at(at: u32) -> Input {
#set x = operands[0]
#set grain = [x.packing.alignment // x.size, 1] | max if x.packing else 1
    let run = x_read(at - at % {{ grain }}u, 1u, {{ [grain, x.items] | min }}u);
    var element = run[0];
#for item in range(1, [grain, x.items] | min)
    element = select(element, run[{{ item }}], at % {{ grain }}u == {{ item }}u);
#endfor
    return element;
}

#for line in t.lines
#set j = loop.index0
fn refold{{ j }}(block: Block, at: u32, result: u32) -> State {
    let along = result / {{ line.volume // (line.results | length) }}u % {{ line.results | length }}u;
    // The offset of the first tap, the distance between taps, and their number.
    var taps = vec3<u32>();
#for window in stencil_windows[j]
    taps = select(taps, vec3({{ window.first }}u, {{ window.step }}u, {{ window.count }}u), along == {{ loop.index0 }}u);
#endfor
    var state = identity();
    // Stopping at a NaN keeps data with many of them quick.
    for (var tap = 0u; (tap < taps.z) & !real_is_nan(state.sum.shrunk); tap++) {
        let offset = taps.x + tap * taps.y;
        if block.start{{ j }} + offset < block.end{{ j }} {
#if j == 0
            state = combine(state, lift_one(tap_at(at + bitcast<u32>(i32(offset) + {{ t.lead }}) * params.x_line0)));
#else
            state = combine(state, refold{{ j - 1 }}(block, at + offset * params.x_line{{ j }}, result));
#endif
        }
    }
    return state;
}

#endfor
fn fold_block(block: Block) -> {{ Averages }} {
    let sums = fold{{ rank - 1 }}(block, block.x, 0u);
    var averages = {{ Averages }}({% for i in range(volume) %}average_of(sums[{{ i }}]), {% endfor %});
    // This is not finite if an average is not, and takes one instruction for two of them.
    var witness = Real();
#for pair in range(volume) | batch(2)
    witness = fma(averages[{{ pair | first }}], averages[{{ pair | last }}], witness);
#endfor
    // FXC cannot index the averages by a variable, so each is named.
    for (var result = select(0u, {{ volume }}u, real_is_finite(witness)); result < {{ volume }}u; result++) {
        var average = averages[0];
#for i in range(1, volume)
        average = select(average, averages[{{ i }}], result == {{ i }}u);
#endfor
        if !real_is_finite(average) { average = unrounded(refold{{ rank - 1 }}(block, block.x, result)); }
        average = select(average, real_from_bits(REAL_NAN), real_is_nan(average));
#for i in range(volume)
        averages[{{ i }}] = select(averages[{{ i }}], average, result == {{ i }}u);
#endfor
    }
    return averages;
}
