{#
Folds a microtile into the operator's states.

An operator that reports positions is given a tap's number in the microtile instead, a constant with a few bits for each
axis. Only the numbers that win are turned into positions.
#}
alias Folded = State;

#if key.partial == "packed_argmax"
#include "stencil/packed_argmax.wgsl"
#else
alias Partial = State;

fn no_partial() -> Partial { return identity(); }
fn combine_partials(a: Partial, b: Partial) -> Partial { return combine(a, b); }
fn state_of_partial(partial: Partial) -> State { return partial; }
#if key.numbered
fn has_no_tap(partial: Partial) -> bool { return count_equal(partial.position, identity().position); }
#endif

fn partial_of(tap: {{ operands[0].element_type }}, number: u32) -> Partial {
    return take({{ Taken }}(tap), 1u, count_from(number), Count());
}
#endif

// The state of a result whose positions count from the tap with the number `first`.
fn positioned(microtile: Microtile, partial: Partial, first: u32) -> State {
    var state = state_of_partial(partial);
#if key.numbered
#if key.emits_states
    // Only a tile that emits states has windows without a tap.
    if has_no_tap(partial) { return identity(); }
#endif
    let number = count_to_u64(state.position).x - first;
    state.position = microtile.position;
#for axis in key.axes
#if axis.number_unit
#set j = loop.index0
    let taps{{ j }} = number / {{ axis.number_unit }}u % {{ axis.numbers }}u;
    state.position = count_add(state.position, count_times(params.axes[{{ j }}].position_stride, taps{{ j }}));
#endif
#endfor
#endif
    return state;
}

fn fold_microtile(microtile: Microtile) -> array<Folded, VOLUME> {
    let partials = fold_axes(microtile);
    return array<Folded, VOLUME>(
#for first in key.first_numbers
        positioned(microtile, partials[{{ loop.index0 }}], {{ first }}u),
#endfor
    );
}

#for y in outputs
fn stored{{ loop.index0 }}(state: Folded) -> {{ y.element_type }} { return finish{{ loop.index0 }}(state); }
#endfor
