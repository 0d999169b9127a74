// The list goes on in other tiles, so the state of an element is carried over to `apply.wgsl`.
fn carry(at: u32, folded: State, sources: Count) {
    var state = folded;
    if !count_equal(counts[at], Count()) { state = combine(carried[at], state); }
    carried[at] = state;
    counts[at] = count_add(counts[at], sources);
}
