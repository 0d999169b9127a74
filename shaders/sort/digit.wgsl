{#
What the steps of a partition have in common. Each says how many WORDS of workgroup memory it needs.

Each workgroup has a box of consecutive entries of one line. Workgroups `count` the digits in their boxes, the counts get
a `scan`, and the workgroups `place` their entries. For each line and each value of the digit, `histogram` has a count for
each box, and then their total. A workgroup has an invocation for each value.
#}
var<workgroup> words: array<atomic<u32>, WORDS>;

// The sum of the values of the invocations before this one: of the groups before its own, and then within that.
fn sum_before(value: u32, invocation: u32) -> u32 {
    const GROUP = 16u;
    let first = invocation / GROUP * GROUP;
    atomicStore(&words[invocation], value);
    workgroupBarrier();
    var in_group = 0u;
    for (var other = 0u; other < GROUP - 1u; other++) {
        in_group += select(0u, atomicLoad(&words[first + other]), first + other < invocation);
    }
    workgroupBarrier();
    if invocation == first + GROUP - 1u { atomicStore(&words[invocation / GROUP], in_group + value); }
    workgroupBarrier();
    var sum = in_group;
    for (var group = 0u; group < WORKGROUP / GROUP - 1u; group++) {
        sum += select(0u, atomicLoad(&words[group]), group < invocation / GROUP);
    }
    workgroupBarrier();
    return sum;
}
#if key.step != "local"

fn counter_of(line: u32, digit: u32, box: u32) -> u32 {
    return line * params.line_counters + digit * params.digit_stride + box * params.box_stride;
}
#endif
