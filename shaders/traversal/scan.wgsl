{# Writes the operator's running result along each line. src/plan/strategy/scan/mod.rs has a sketch. #}
#set key = traversal
#set names = operands | map(attribute="name") | list
#include "scan/microtile.wgsl"
#if key.teamwork
#include "scan/team.wgsl"

// The steps whose totals are combined in turn before they join the older ones. Two levels keep the rounding error small.
const RECENT_STEPS = 32u;

// The state of all that comes before a split: what earlier tiles have carried, and the totals of the earlier splits.
fn state_before(line: Line, split: u32, mate: Mate) -> State {
    var state = identity();
#if "partials" in names
    for (var earlier = select(split, mate.number, mate.exists); earlier < split; earlier += params.team_size.value) {
        state = combine(state, partials_read(line.partials + earlier * params.lines, 0u, 1u)[0]);
    }
    state = scan_team(state, mate).total;
#endif
#if "carry_in" in names
    state = combine(carry_in_read(line.carry_in, 0u, 1u)[0], state);
#endif
    return state;
}

@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    // A compiler that knows its range drops the bounds checks on workgroup memory.
    let invocation = local % WORKGROUP;
    // The last splits go first, since the fold of the totals has just left them in the cache.
    let group = divide(workgroup_number(id), params.workgroups_per_split);
    if group.quotient >= params.splits { return; }
    let split = params.splits - 1u - group.quotient;
    let first_vector = group.remainder * params.vectors_per_workgroup.value;
#for i in range(key.held)
    let seat{{ i }} = find_seat(invocation, {{ i }}u);
    let span{{ i }} = find_span(first_vector + seat{{ i }}.vector, split, seat{{ i }}.taken);
#endfor
    let mate = find_mate(invocation);
    let line = find_line(first_vector + mate.vector, mate.item);
    var older = state_before(line, split, mate);
    var recent = identity();
    for (var step = 0u; step < params.steps; step++) {
#for i in range(key.held)
        let piece{{ i }} = find_piece(span{{ i }}, step * params.runs_per_step.value + seat{{ i }}.run);
        let runs{{ i }} = load(span{{ i }}, piece{{ i }});
#endfor
#for i in range(key.held)
        leave_totals(seat{{ i }}, totals_of(span{{ i }}, piece{{ i }}, runs{{ i }}));
#endfor
        workgroupBarrier();
        recent = combine(recent, scan_totals(combine(older, recent), mate));
        workgroupBarrier();
#for i in range(key.held)
        store(span{{ i }}, piece{{ i }}, runs{{ i }}, states_at(seat{{ i }}));
#endfor
        if step % RECENT_STEPS == RECENT_STEPS - 1u {
            older = combine(older, recent);
            recent = identity();
        }
    }
#if "carry_out" in names
    if line.exists & mate.exists & (mate.number == 0u) & (group.quotient == 0u) {
        carry_out_write(line.carry_out, 0u, 1u, array(combine(older, recent)));
    }
#endif
}
#else
@compute @workgroup_size(WORKGROUP)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) invocation: u32) {
    let vector = workgroup_number(id) * WORKGROUP + invocation;
    if vector >= params.vectors { return; }
    let span = find_span(vector, 0u, true);
    var states = identities();
#if "carry_in" in names
    states = carry_in_read(find_line(vector, 0u).carry_in, params.axes[0].strides.carry_in, span.items);
#endif
    for (var step = 0u; step < params.steps; step++) {
        let piece = find_piece(span, step);
        let runs = load(span, piece);
        store(span, piece, runs, states);
        states = combine_items(states, totals_of(span, piece, runs));
    }
#if "carry_out" in names
    carry_out_write(find_line(vector, 0u).carry_out, params.axes[0].strides.carry_out, span.items, states);
#endif
}
#endif
