{#
Turns the totals of the runs of a step into the states before them.

An invocation has two parts in this. It holds microtiles, each in a seat, and seats are dealt out in the order of memory.
The first MATES invocations are also teammates of one line each, and rake RAKED consecutive totals of that line.
#}
#set raked = key.items * key.held * key.workgroup // key.mates
const MATES = {{ key.mates }}u;
const RAKED = {{ raked }}u;
const PITCH = {{ key.pitch }}u;

// Total `n` of the teammate that is invocation `i` lies at `n * PITCH + i`.
var<workgroup> totals: array<State, RAKED * PITCH>;
// Rounds use the two halves in turn, so that each needs one barrier.
var<workgroup> passed: array<State, 2u * MATES>;

// From a teammate's invocation to that of the next.
fn mate_spacing() -> u32 {
    return select(params.lines_per_workgroup.value, 1u, ROWS);
}

// The invocation of the first teammate of a line.
fn leader_of(vector: u32, item: u32) -> u32 {
    return select(item * params.vectors_per_workgroup.value + vector, vector * params.team_size.value, ROWS);
}

struct Seat {
    taken: bool,
    // Its vector among those of the workgroup, and its run among those of a step.
    vector: u32,
    run: u32,
}

fn find_seat(invocation: u32, nth: u32) -> Seat {
#if key.one_line
    let division = divide(invocation, params.holders);
    let vector = division.quotient;
    return Seat(vector < params.vectors_per_workgroup.value, vector, division.remainder + nth * params.holders.value);
#else
    let division = divide(invocation + nth * WORKGROUP, params.{{ "runs_per_step" if key.rows else "vectors_per_workgroup" }});
    let vector = select(division.remainder, division.quotient, ROWS);
    let run = select(division.quotient, division.remainder, ROWS);
    return Seat((vector < params.vectors_per_workgroup.value) & (run < params.runs_per_step.value), vector, run);
#endif
}

fn cell_of(seat: Seat, item: u32) -> u32 {
    return seat.run % RAKED * PITCH + leader_of(seat.vector, item) + seat.run / RAKED * mate_spacing();
}

fn leave_totals(seat: Seat, states: array<State, ITEMS>) {
    if !seat.taken { return; }
#for item in range(key.items)
    totals[cell_of(seat, {{ item }}u)] = states[{{ item }}];
#endfor
}

fn states_at(seat: Seat) -> array<State, ITEMS> {
    if !seat.taken { return identities(); }
    return array<State, ITEMS>({% for item in range(key.items) %}totals[cell_of(seat, {{ item }}u)], {% endfor %});
}

struct Mate {
    invocation: u32,
    vector: u32,
    item: u32,
    // Its number in its team.
    number: u32,
    exists: bool,
}

// Invocations that are left over get the line of the first, and only keep the others company at barriers.
fn find_mate(invocation: u32) -> Mate {
    let needed = invocation < params.lines_per_workgroup.value * params.team_size.value;
    let division = divide(select(0u, invocation, needed), params.{{ "team_size" if key.rows else "lines_per_workgroup" }});
    let line = divide(select(division.remainder, division.quotient, ROWS), params.vectors_per_workgroup);
    let number = select(division.quotient, division.remainder, ROWS);
    return Mate(invocation, line.remainder, line.quotient, number, needed);
}

struct Scanned {
    // The state of the earlier teammates, and that of the whole team.
    before: State,
    total: State,
}

// Sklansky's scan with radix 4. Each round joins four blocks of teammates, each of whom knows the total of its block.
fn join_blocks(scanned: Scanned, mate: Mate, half: u32, shift: u32) -> Scanned {
    let own_block = (mate.number >> shift) % 4u;
    let first = ((mate.number >> shift) - own_block) << shift;
    let leader = half + leader_of(mate.vector, mate.item);
    var earlier = identity();
    var total = passed[leader + first * mate_spacing()];
#for block in range(1, 4)
    if own_block == {{ block }}u { earlier = total; }
    let member{{ block }} = first + ({{ block }}u << shift);
    if member{{ block }} < params.team_size.value { total = combine(total, passed[leader + member{{ block }} * mate_spacing()]); }
#endfor
    return Scanned(combine(earlier, scanned.before), total);
}

fn scan_team(own: State, mate: Mate) -> Scanned {
    var scanned = Scanned(identity(), own);
    for (var round = 0u; (1u << ((2u * round) & 31u)) < params.team_size.value; round++) {
        let half = round % 2u * MATES;
        if mate.exists { passed[half + mate.invocation] = scanned.total; }
        workgroupBarrier();
        if mate.exists { scanned = join_blocks(scanned, mate, half, (2u * round) & 31u); }
    }
    return scanned;
}

// Totals are raked in groups. Their number is a parameter, since unrolled they would take too many registers.
const GROUP = {{ key.items * key.held }}u;

fn total_of_teammate(mate: Mate) -> State {
    var total = identity();
    for (var group = 0u; group < params.spread; group++) {
        let at = group * GROUP * PITCH + mate.invocation;
        var in_group = totals[at];
#for n in range(1, key.items * key.held)
        in_group = combine(in_group, totals[at + {{ n }}u * PITCH]);
#endfor
        total = combine(total, in_group);
    }
    return total;
}

fn replace_totals(before: State, mate: Mate) {
    var raked = identity();
    for (var group = 0u; group < params.spread; group++) {
        let at = group * GROUP * PITCH + mate.invocation;
#for n in range(key.items * key.held)
        let total{{ n }} = totals[at + {{ n }}u * PITCH];
#endfor
#for n in range(key.items * key.held)
        totals[at + {{ n }}u * PITCH] = combine(before, raked);
        raked = combine(raked, total{{ n }});
#endfor
    }
}

// Replaces each total with the state before its run, counting from `start`. Returns the total of the step.
fn scan_totals(start: State, mate: Mate) -> State {
    var own = identity();
    if mate.exists { own = total_of_teammate(mate); }
    let scanned = scan_team(own, mate);
    if mate.exists { replace_totals(combine(start, scanned.before), mate); }
    return scanned.total;
}
