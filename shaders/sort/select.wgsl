{#
A radix select, in which each line has a workgroup. It lists, in any order, all entries up to some bound: at least those
that are kept, and at most `params.room`.

The bound is found digit by digit, from the most significant. Each round counts the entries that start as the bound does,
by their next digit. Once few enough are left, the further rounds read nothing. Positions are digits too, so that point
comes even if all keys are equal.

A select that `samples` finds its bound from some of the runs, and so reads the line only once. It aims between the two
limits, and may miss. A second select then finds from the `counts` of the first which lines it has to do again.
#}
#include "sort/source.wgsl"

const BINS = {{ 2 ** key.digit_bits }}u;
const GROUP = {{ 2 ** (key.digit_bits // 2) }}u;
const GROUPS = BINS / GROUP;

var<workgroup> bins: array<atomic<u32>, BINS>;
var<workgroup> groups: array<u32, GROUPS>;
var<workgroup> found: Bin;
var<workgroup> passed_entries: atomic<u32>;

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
    let step = WORKGROUP * params.sample_stride;
    for (var run = invocation * params.sample_stride; run * RUN < params.entries; run += step * (HELD / RUN)) {
        let held = load_held(line, run, step);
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
    let passes = total < params.fewest;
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

fn list_entries(line: Line, last: Entry, invocation: u32) {
    for (var run = invocation; run * RUN < params.entries; run += WORKGROUP * (HELD / RUN)) {
        let held = load_held(line, run, WORKGROUP);
        var count = 0u;
#for i in range(key.held)
        let passes{{ i }} = !precedes(last, held[{{ i }}]);
        count += u32(passes{{ i }});
#endfor
        if count == 0u { continue; }
        var at = atomicAdd(&passed_entries, count);
        if at + count > params.room { continue; }
        at += line.number * params.room;
#for i in range(key.held)
        if passes{{ i }} { sorted[at] = held[{{ i }}]; }
        at += u32(passes{{ i }});
#endfor
    }
}

fn visit(number: u32, invocation: u32) {
    let line = line_of(number);
    var bound = Bound(Entry(0u), Entry(0u), 0u, 0xffffffffu);
#if "counts" in names
#if has_writable_switch
    // To FXC and browsers, a word of a writable buffer may differ between invocations, and so cannot lead past a barrier.
    if invocation == 0u { groups[0] = counts[number]; }
    let count = workgroupUniformLoad(&groups[0]);
#else
    let count = counts[number];
#endif
    if (count >= params.lines.kept) & (count <= params.room) {
        if invocation == 0u { listed[number] = count; }
        return;
    }
#endif
    if invocation == 0u { atomicStore(&passed_entries, 0u); }
    // The bits of the digits that the bound has no need of.
    var open = Entry(0u);
    for (var round = 0u; round < params.rounds; round++) {
        let digit = params.digits[round];
        let narrows = bound.before + bound.count > params.most;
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
        let bits = bits_of_digit(digit);
        open |= select(bits, Entry(0u), narrows);
        if narrows {
            let prefix = bound.prefix | (Entry(found.number << (digit.shift & 31u)) & bits);
            bound = Bound(prefix, bound.known | bits, found.before, found.count);
        }
    }
    list_entries(line, bound.prefix | open, invocation);
    workgroupBarrier();
    if invocation == 0u { listed[number] = atomicLoad(&passed_entries); }
}
