{#
Sorts a box on one digit in workgroup memory. The step that includes this defines `kept_at`: the places of the sorted
box whose entries each invocation gets.

A team takes consecutive entries, one for each of its invocations in each round, and has a counter for each digit. The
high half of a counter counts that digit in earlier rounds. The low half has a bit for each invocation that has it now.
#}
const WORDS = ROUNDS * WORKGROUP;
#include "sort/digit.wgsl"

// There are ROUNDS teams.
const TEAM = WORKGROUP / ROUNDS;

// The entries that an invocation has.
struct Held {
    entries: array<vec2<u32>, ROUNDS>,
    // After a sort, the place at which the digit with the invocation's number starts.
    digit_start: u32,
}

// The places of the entries that an invocation brings to a sort.
fn brought_at(invocation: u32, round: u32) -> u32 {
    return (invocation / TEAM * ROUNDS + round) * TEAM + invocation % TEAM;
}

fn load_box(box: u32, invocation: u32) -> Held {
    var held: Held;
#for i in range(key.rounds)
    held.entries[{{ i }}] = entry_at(box, brought_at(invocation, {{ i }}u));
#endfor
    return held;
}

// Counts an entry, and returns how many of its team come before it with the same digit.
fn count_in_team(counter: u32, invocation: u32) -> u32 {
    let bit = 1u << (invocation % TEAM);
    atomicAdd(&words[counter], bit);
    workgroupBarrier();
    let seen = atomicLoad(&words[counter]);
    workgroupBarrier();
    atomicAdd(&words[counter], (1u << TEAM) - bit);
    return (seen >> TEAM) + countOneBits(seen & (bit - 1u));
}

// Turns the counters of a digit into the places at which the teams start, and returns the first of those.
fn counters_to_places(digit: u32) -> u32 {
    var in_box = 0u;
#for team in range(key.rounds)
    let before{{ team }} = in_box;
    in_box += atomicLoad(&words[{{ team }}u * WORKGROUP + digit]) >> TEAM;
#endfor
    let start = sum_before(in_box, digit);
#for team in range(key.rounds)
    atomicStore(&words[{{ team }}u * WORKGROUP + digit], start + before{{ team }});
#endfor
    return start;
}

fn sort_box(brought: Held, shift: u32, invocation: u32) -> Held {
    var held = brought;
#for team in range(key.rounds)
    atomicStore(&words[{{ team }}u * WORKGROUP + invocation], 0u);
#endfor
    workgroupBarrier();
#for i in range(key.rounds)
    let counter{{ i }} = invocation / TEAM * WORKGROUP + digit_of(held.entries[{{ i }}], shift);
    let rank{{ i }} = count_in_team(counter{{ i }}, invocation);
#endfor
    workgroupBarrier();
    held.digit_start = counters_to_places(invocation);
    workgroupBarrier();
#for i in range(key.rounds)
    let place{{ i }} = atomicLoad(&words[counter{{ i }}]) + rank{{ i }};
#endfor

    // There is room for the keys or the payloads, but not both.
#for half in ["x", "y"]
    workgroupBarrier();
#for i in range(key.rounds)
    atomicStore(&words[place{{ i }}], held.entries[{{ i }}].{{ half }});
#endfor
    workgroupBarrier();
#for i in range(key.rounds)
    held.entries[{{ i }}].{{ half }} = atomicLoad(&words[kept_at(invocation, {{ i }}u)]);
#endfor
#endfor
    workgroupBarrier();
    return held;
}
