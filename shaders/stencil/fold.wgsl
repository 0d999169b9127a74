{#
Folds a microtile one axis after another. `fold0` reads a run and folds the windows in it. To `fold1`, all that `fold0`
makes of one run is a single tap, and so on outwards. The steps share work between windows by van Herk's method, as
src/plan/strategy/stencil/axis.rs explains. They work on a type `Partial`, through

    fn no_partial() -> Partial
    fn partial_of(tap, number: u32) -> Partial
    fn combine_partials(a: Partial, b: Partial) -> Partial

Taps outside the tile are loaded from elsewhere in it and then replaced, so that no load waits for a branch.
#}
// The item of a run that has offset 0.
const LEAD = {{ key.lead }};

#for axis in key.axes
#set j = loop.index0
const INNER{{ j }} = {{ axis.inner_results }}u;
const WIDTH{{ j }} = {{ axis.width }}u;

fn nothing{{ j }}() -> array<Partial, INNER{{ j }}> {
    return array<Partial, INNER{{ j }}>({% for _ in range(axis.inner_results) %}no_partial(), {% endfor %});
}

fn combine{{ j }}(a: array<Partial, INNER{{ j }}>, b: array<Partial, INNER{{ j }}>) -> array<Partial, INNER{{ j }}> {
    return array<Partial, INNER{{ j }}>(
        {% for i in range(axis.inner_results) %}combine_partials(a[{{ i }}], b[{{ i }}]), {% endfor %}
    );
}

// `at` and `number` are those of the tap at offset 0.
fn fold{{ j }}(microtile: Microtile, at: u32, number: u32) -> array<Partial, INNER{{ j }} * WIDTH{{ j }}> {
    const UNIT = {{ axis.number_unit }}u;
    let start = microtile.along[{{ j }}].start;
#if j == 0
    let run = x_read(at, params.axes[0].strides.x, {{ operands[0].items }}u);
#endif
#for step in axis.steps
#set n = loop.index0
#if step.name == "combine"
    let step{{ n }} = combine{{ j }}(step{{ step.a }}, step{{ step.b }});
#elif step.name == "identity"
    let step{{ n }} = nothing{{ j }}();
#else
#if j == 0
    var step{{ n }} = array<Partial, 1>(partial_of(run[LEAD + {{ step.offset }}], number + {{ step.number }}u * UNIT));
#else
    let at{{ n }} = at + {{ step.offset }}u * params.axes[{{ j }}].strides.x;
    var step{{ n }} = fold{{ j - 1 }}(microtile, at{{ n }}, number + {{ step.number }}u * UNIT);
#endif
#if step.may_be_outside
    if start + {{ step.tested_offset }}u >= params.axes[{{ j }}].extent { step{{ n }} = nothing{{ j }}(); }
#endif
#endif
#endfor
    return array<Partial, INNER{{ j }} * WIDTH{{ j }}>(
#for window in axis.windows
        {% for i in range(axis.inner_results) %}step{{ window.step }}[{{ i }}], {% endfor %}
#endfor
    );
}

#endfor
fn fold_axes(microtile: Microtile) -> array<Partial, VOLUME> {
    return fold{{ key.axes | length - 1 }}(microtile, microtile.x, 0u);
}

