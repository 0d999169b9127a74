{#
The first bad index of an operation. Words 0 and 1 are the complement of its position, so that zero means none and the
first is the largest. A later dispatch puts its value in words 2 and 3.
#}
#if (operands | selectattr("name", "eq", "status") | first).writes
// Without `first_round_done`, only the high word is settled. If positions can differ in that, all must come twice.
fn note_bad_index(position: U64, first_round_done: bool) {
    // Looking first keeps a list of bad indices from queueing up at one word.
    if atomicLoad(&status[1]) < ~position.y { atomicMax(&status[1], ~position.y); }
    if first_round_done && atomicLoad(&status[1]) == ~position.y && atomicLoad(&status[0]) < ~position.x {
        atomicMax(&status[0], ~position.x);
    }
}

// For a kernel that does not know positions. A search for the first must follow.
fn note_failure() {
    atomicMax(&status[1], 1u);
}

fn first_bad_position() -> U64 {
    return ~U64(atomicLoad(&status[0]), atomicLoad(&status[1]));
}

fn note_bad_value(value: U64) {
    atomicStore(&status[2], value.x);
    atomicStore(&status[3], value.y);
}

fn check_failed() -> bool {
    return atomicLoad(&status[1]) != 0u;
}
#else
fn check_failed() -> bool {
    return status[1] != 0u;
}
#endif
