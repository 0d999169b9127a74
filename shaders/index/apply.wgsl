{# Updates the table in order, from what `atomic.wgsl` or `segments.wgsl` has collected in scratch. #}
#include "lib/status.wgsl"
#set Bits = types[operator.input].bits

const CLEARS = {{ key.clears | lower }};

struct Outcome {
    // Whether any index names the element. If none does, `element` means nothing.
    named: bool,
    element: Input,
}

#if key.collected == "winners"
fn outcome_of(at: Offsets, old: Input) -> Outcome {
    // A tile has only part of the list, and leaves the other winners to other tiles.
    let winner = cells[at.cells] - 1u - params.list_first;
    let named = winner < params.list_len;
    return Outcome(named, source_read(at.source + select(0u, winner, named) * params.source_list_stride, 0u, 1u)[0]);
}
#elif key.collected == "words"
#include "index/update.wgsl"
#include "index/cell.wgsl"

fn outcome_of(at: Offsets, old: Input) -> Outcome {
    let word = cells[at.cells];
    return Outcome(word != 0u, updated(old, state_of(word), count_from(1u)));
}
#else
#include "index/update.wgsl"

fn outcome_of(at: Offsets, old: Input) -> Outcome {
    let sources = counts[at.counts];
    return Outcome(!count_equal(sources, Count()), updated(old, carried[at.carried], sources));
}
#endif

// Items past the last repeat it.
fn item_at(point: Point, item: u32) -> Offsets {
    return moved(point.at, item_strides(), min(item, point.items - 1u));
}

fn visit(first: u32) {
    let unskewed = nth_point(first, 0u);
    let point = in_whole_words(unskewed, unskewed.at.table);
    let failed = check_failed();
    if !point.present { return; }
#if (key.update.include_self or key.items > 1) and not key.clears
    let old = table_read(point.at.table, 1u, point.items);
#else
    let old = array<{{ Bits }}, ITEMS>();
#endif
    var named = false;
#for item in range(key.items)
    let outcome{{ item }} = outcome_of(item_at(point, {{ item }}u), old[{{ item }}]);
    named |= outcome{{ item }}.named;
#endfor
    if CLEARS | (named & !failed) {
        table_write(point.at.table, 1u, point.items, array<{{ Bits }}, ITEMS>(
#for item in range(key.items)
            select(old[{{ item }}], outcome{{ item }}.element, outcome{{ item }}.named & !failed),
#endfor
        ));
    }
}
