{#
The first bad index of an operation. Positions are complemented, so that zero means none and the first is the largest.
Word 0 has the bits of the position from 30 up. Each further word has the low 30 bits and, below them, two bits of the
value: the same index wins every word, so one pass of 32-bit atomics finds both.

A kernel that `reports` writes these words. Any other only reads them.
#}
#if reports
// Without `first_round_done`, only word 0 is final. If positions can differ in that, all must come twice.
fn note_bad_index(position: U64, value: U64, first_round_done: bool) {
    // Looking first keeps a list of bad indices from queueing up at one word.
    let high = ~u64_word_at(position, 30u);
    if atomicLoad(&status[0]) < high { atomicMax(&status[0], high); }
    {# Not `||`: lavapipe 22 leaks kernels that branch on a parameter alone. #}
    if !first_round_done | (atomicLoad(&status[0]) != high) { return; }
    for (var pair = 0u; pair < 32u; pair++) {
        let word = (~position.x << 2u) | (u64_shr(value, 2u * pair).x & 3u);
        if atomicLoad(&status[1u + pair]) >= word && word != 0u { return; }
        atomicMax(&status[1u + pair], word);
    }
}

// For a kernel that does not know positions. A search for the first must follow.
fn note_failure() {
    atomicMax(&status[0], 1u);
}

fn check_failed() -> bool {
    return atomicLoad(&status[0]) != 0u;
}
#else
fn check_failed() -> bool {
    return status[0] != 0u;
}
#endif
