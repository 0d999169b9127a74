{# What the steps that work on a digit have in common. Each says how many WORDS of workgroup memory it needs. #}
var<workgroup> words: array<atomic<u32>, WORDS>;

// The sum of the values of the invocations before this one.
fn sum_before(value: u32, invocation: u32) -> u32 {
    var sum = value;
    for (var reach = 1u; reach < WORKGROUP; reach *= 2u) {
        atomicStore(&words[invocation], sum);
        workgroupBarrier();
        if invocation >= reach { sum += atomicLoad(&words[invocation - reach]); }
        workgroupBarrier();
    }
    return subtract(sum, value);
}

// Where the counts of a digit start in `histogram`.
fn row_of(digit: u32) -> u32 {
    return digit * (params.boxes + 1u);
}

fn box_len(box: u32) -> u32 {
    return min(params.box_entries, params.entries - box * params.box_entries);
}

// Keys count from the first of the box. A short box is filled up with entries that sort to its very end.
fn entry_at(box: u32, at: u32) -> vec2<u32> {
    let entry = entries[box * params.box_entries + min(at, box_len(box) - 1u)];
    return select(vec2(0xffffffffu), entry - vec2(box * params.box_keys, 0u), at < box_len(box));
}

fn digit_of(entry: vec2<u32>, shift: u32) -> u32 {
    return (entry.x >> shift) & params.mask;
}
