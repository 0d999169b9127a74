{#
A radix select, in which each line has a workgroup. It lists, in any order, all entries up to some bound: at least those
that are kept, and at most `params.room`.

The bound is found digit by digit, from the most significant. Each round counts the entries that start as the bound does,
by their next digit. Once few enough are left, the further rounds read nothing. Positions are digits too, so that point
comes even if all keys are equal.
#}
#include "sort/source.wgsl"

const BINS = {{ 2 ** key.digit_bits }}u;
const GROUP = {{ 2 ** (key.digit_bits // 2) }}u;
const GROUPS = BINS / GROUP;

var<workgroup> bins: array<atomic<u32>, BINS>;
var<workgroup> groups: array<u32, GROUPS>;
var<workgroup> found: Bin;
var<workgroup> listed: atomic<u32>;

struct Bin {
    number: u32,
    // The entries before it, and in it.
    before: u32,
    count: u32,
}

// The entries whose `known` bits are below `prefix` are all kept, and so are some of those that have it.
struct Bound {
    prefix: Entry,
    known: Entry,
    before: u32,
    count: u32,
}

fn count_digits(line: Line, bound: Bound, digit: Digit, invocation: u32) {
    for (var run = invocation; run * RUN < params.entries; run += WORKGROUP * (HELD / RUN)) {
        let held = load_held(line, run, WORKGROUP);
#for i in range(key.held)
        if same(held[{{ i }}] & bound.known, bound.prefix) { atomicAdd(&bins[digit_of(held[{{ i }}], digit)], 1u); }
#endfor
    }
}

// Each invocation starts at another bin of its group, and so in another bank.
fn sum_of_group(group: u32) -> u32 {
    var sum = 0u;
    for (var step = 0u; step < GROUP; step++) {
        sum += atomicLoad(&bins[group * GROUP + (group + step) % GROUP]);
    }
    return sum;
}

// Moves on from `bin` if the last entry that is kept lies after it. That is the next one's count, or its group's.
fn passed(bin: Bin, total: u32, width: u32) -> Bin {
    let passes = total < params.lines.kept;
    return Bin(bin.number + select(0u, width, passes), select(bin.before, total, passes), 0u);
}

// The bin of the last entry that is kept, if so many come `before` all bins.
fn deciding_bin(before: u32) -> Bin {
    var bin = Bin(0u, before, 0u);
    var total = before;
    for (var group = 0u; group < GROUPS - 1u; group++) {
        total += groups[group];
        bin = passed(bin, total, GROUP);
    }
    let first = bin.number;
    total = bin.before;
    for (var step = 0u; step < GROUP - 1u; step++) {
        total += atomicLoad(&bins[first + step]);
        bin = passed(bin, total, 1u);
    }
    return Bin(bin.number, bin.before, atomicLoad(&bins[bin.number]));
}

fn list_entries(line: Line, bound: Bound, invocation: u32) {
    let start = line.number * params.room;
    for (var run = invocation; run * RUN < params.entries; run += WORKGROUP * (HELD / RUN)) {
        let held = load_held(line, run, WORKGROUP);
#for i in range(key.held)
        if !precedes(bound.prefix, held[{{ i }}] & bound.known) { sorted[start + atomicAdd(&listed, 1u)] = held[{{ i }}]; }
#endfor
    }
    for (var place = bound.before + bound.count + invocation; place < params.room; place += WORKGROUP) {
        sorted[start + place] = PADDING;
    }
}

fn visit(number: u32, invocation: u32) {
    let line = line_of(number);
    var bound = Bound(Entry(), Entry(), 0u, 0xffffffffu);
    if invocation == 0u { atomicStore(&listed, 0u); }
    for (var round = 0u; round < params.rounds; round++) {
        let digit = params.digits[round];
        let narrows = bound.before + bound.count > params.room;
        if narrows {
            for (var bin = invocation; bin < BINS; bin += WORKGROUP) { atomicStore(&bins[bin], 0u); }
        }
        workgroupBarrier();
        if narrows { count_digits(line, bound, digit, invocation); }
        workgroupBarrier();
        if narrows & (invocation < GROUPS) { groups[invocation] = sum_of_group(invocation); }
        workgroupBarrier();
        if narrows & (invocation == 0u) { found = deciding_bin(bound.before); }
        workgroupBarrier();
        if narrows {
            let bits = bits_of_digit(digit);
            let prefix = bound.prefix | (Entry(found.number << (digit.shift & 31u)) & bits);
            bound = Bound(prefix, bound.known | bits, found.before, found.count);
        }
    }
    list_entries(line, bound, invocation);
}
