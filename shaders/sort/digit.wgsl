{#
What the steps of a partition have in common. Each says how many WORDS of workgroup memory it needs.

Each workgroup has a box of consecutive entries of one line. Workgroups `count` the digits in their boxes, the counts get
a `scan`, and the workgroups `place` their entries. For each line and each value of the digit, `histogram` has a count for
each box, and then their total. A workgroup has an invocation for each value.
#}
var<workgroup> words: array<atomic<u32>, WORDS>;
#if has_writable_switch

// To FXC and browsers, a word of a writable buffer may differ between invocations, and so cannot lead past a barrier.
fn agreed(word: u32, invocation: u32) -> u32 {
    if invocation == 0u { atomicStore(&words[0], word); }
    return workgroupUniformLoad(&words[0]);
}
#endif

// The sum of the values of the invocations before this one. There are 16 groups of 16.
// It ends by reading `words`, so a barrier must come before the next store to those.
fn sum_before(value: u32, invocation: u32) -> u32 {
    const GROUP = 16u;
    let first = invocation / GROUP * GROUP;
    atomicStore(&words[invocation], value);
    workgroupBarrier();
    var in_group = 0u;
#for other in range(15)
    in_group += select(0u, atomicLoad(&words[first + {{ other }}u]), {{ other }}u < invocation % GROUP);
#endfor
    workgroupBarrier();
    if invocation == first + GROUP - 1u { atomicStore(&words[invocation / GROUP], in_group + value); }
    workgroupBarrier();
    var sum = in_group;
#for group in range(15)
    sum += select(0u, atomicLoad(&words[{{ group }}]), {{ group }}u < invocation / GROUP);
#endfor
    return sum;
}
#if key.step != "local"

// An invocation of the scan has a range of boxes, and neighbouring invocations find their counts side by side.
fn counter_of(line: u32, digit: u32, box: u32) -> u32 {
#if key.step == "place" and not key.scanned
    let within = box * params.box_stride;
#else
    let range = divide(box, params.range_boxes);
    let within = range.remainder * params.box_stride + range.quotient;
#endif
    return line * params.line_counters + digit * params.digit_stride + within;
}
#endif
