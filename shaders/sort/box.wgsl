{#
Sorts a box on one digit in workgroup memory. The step that includes this defines `kept_at`: the places of the sorted
box whose entries each invocation gets.

A team takes consecutive entries, one for each of its invocations in each round, and has a counter for each digit. The
high half of a counter counts that digit in earlier rounds. The low half has a bit for each invocation that has it now.
#}
const WORDS = HELD * WORKGROUP;
#include "sort/source.wgsl"
#include "sort/digit.wgsl"

// There are HELD teams.
const TEAM = WORKGROUP / HELD;

// The entries that an invocation has.
struct Held {
    entries: array<Entry, HELD>,
    // After a sort, the place at which the digit with the invocation's number starts.
    digit_start: u32,
}

// The places of the entries that an invocation brings to a sort.
fn brought_at(invocation: u32, round: u32) -> u32 {
    return (invocation / TEAM * HELD + round) * TEAM + invocation % TEAM;
}

fn load_box(line: Line, first: u32, invocation: u32) -> Held {
    var held: Held;
#for i in range(key.held)
    held.entries[{{ i }}] = load_run(line, first + brought_at(invocation, {{ i }}u))[0];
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
#for team in range(key.held)
    let before{{ team }} = in_box;
    in_box += atomicLoad(&words[{{ team }}u * WORKGROUP + digit]) >> TEAM;
#endfor
    let start = sum_before(in_box, digit);
#for team in range(key.held)
    atomicStore(&words[{{ team }}u * WORKGROUP + digit], start + before{{ team }});
#endfor
    return start;
}

fn sort_box(brought: Held, digit: Digit, invocation: u32) -> Held {
    var held = brought;
#for team in range(key.held)
    atomicStore(&words[{{ team }}u * WORKGROUP + invocation], 0u);
#endfor
    workgroupBarrier();
#for i in range(key.held)
    let counter{{ i }} = invocation / TEAM * WORKGROUP + digit_of(held.entries[{{ i }}], digit);
    let rank{{ i }} = count_in_team(counter{{ i }}, invocation);
#endfor
    workgroupBarrier();
    held.digit_start = counters_to_places(invocation);
    workgroupBarrier();
#for i in range(key.held)
    let place{{ i }} = atomicLoad(&words[counter{{ i }}]) + rank{{ i }};
#endfor

    // There is room for one word of each entry.
#for part in ([".x", ".y", ".z"][:key.words] if key.words > 1 else [""])
    workgroupBarrier();
#for i in range(key.held)
    atomicStore(&words[place{{ i }}], held.entries[{{ i }}]{{ part }});
#endfor
    workgroupBarrier();
#for i in range(key.held)
    held.entries[{{ i }}]{{ part }} = atomicLoad(&words[kept_at(invocation, {{ i }}u)]);
#endfor
#endfor
    workgroupBarrier();
    return held;
}
