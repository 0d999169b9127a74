{#
Sorts a tile in workgroup memory, so that neighbours store side by side.

A team takes consecutive entries, one for each member in each round, and has a cell for each digit. The high half of a
cell counts that digit in earlier rounds, and the low half has a bit for each member that holds the digit now.
#}
const TEAM = WORKGROUP / ROUNDS;
#set teams = rounds

// The entries that an invocation ranks.
fn ranked(invocation: u32, round: u32) -> u32 {
    return (invocation / TEAM * ROUNDS + round) * TEAM + invocation % TEAM;
}

fn visit(tile: u32, invocation: u32) {
#for i in rounds
    var entry{{ i }} = entry_at(tile, ranked(invocation, {{ i }}u));
#endfor
#if t.after
    let shift = params.shift;
    let row = row_of(min(invocation, params.mask));
    let total = histogram[row + params.tiles];
    let in_earlier_tiles = histogram[row + tile];
#else
    for (var shift = 0u; shift < params.bits; shift += countOneBits(params.mask)) {
#endif
#for team in teams
    atomicStore(&cells[{{ team }}u * WORKGROUP + invocation], 0u);
#endfor
    workgroupBarrier();
    let bit = 1u << (invocation % TEAM);
#for i in rounds
    let cell{{ i }} = invocation / TEAM * WORKGROUP + digit_of(entry{{ i }}, shift);
    atomicAdd(&cells[cell{{ i }}], bit);
    workgroupBarrier();
    let seen{{ i }} = atomicLoad(&cells[cell{{ i }}]);
    let rank{{ i }} = (seen{{ i }} >> TEAM) + countOneBits(seen{{ i }} & (bit - 1u));
    workgroupBarrier();
    atomicAdd(&cells[cell{{ i }}], (1u << TEAM) - bit);
#endfor
    workgroupBarrier();

    // Each invocation turns the cells of one digit into the places at which the teams start.
    var in_tile = 0u;
#for team in teams
    let in_teams_before{{ team }} = in_tile;
    in_tile += atomicLoad(&cells[{{ team }}u * WORKGROUP + invocation]) >> TEAM;
#endfor
    let start = sum_before(in_tile, invocation);
#for team in teams
    atomicStore(&cells[{{ team }}u * WORKGROUP + invocation], start + in_teams_before{{ team }});
#endfor
    workgroupBarrier();
#for i in rounds
    let place{{ i }} = atomicLoad(&cells[cell{{ i }}]) + rank{{ i }};
#endfor
#for part in ["x", "y"]
    workgroupBarrier();
#for i in rounds
    atomicStore(&cells[place{{ i }}], entry{{ i }}.{{ part }});
#endfor
    workgroupBarrier();
#for i in rounds
    entry{{ i }}.{{ part }} = atomicLoad(&cells[{{ i ~ "u * WORKGROUP + invocation" if t.after else "ranked(invocation, " ~ i ~ "u)" }}]);
#endfor
#endfor
    workgroupBarrier();

#if t.after
    let shifted = subtract(sum_before(total, invocation) + in_earlier_tiles, start);
    atomicStore(&cells[invocation], shifted);
    workgroupBarrier();
#for i in rounds
    let at{{ i }} = {{ i }}u * WORKGROUP + invocation;
    if at{{ i }} < tile_len(tile) { sorted[atomicLoad(&cells[digit_of(entry{{ i }}, shift)]) + at{{ i }}] = entry{{ i }}; }
#endfor
#else
    }
#for i in rounds
    let at{{ i }} = ranked(invocation, {{ i }}u);
    if at{{ i }} < tile_len(tile) { sorted[tile * params.tile_entries + at{{ i }}] = entry{{ i }} + vec2(tile * params.tile_keys, 0u); }
#endfor
#endif
}
