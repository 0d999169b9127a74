{# Updates, in order, the elements of the destination that have a bid from `claim.wgsl` or a state from `groups.wgsl`. #}
#if operator.kind.name != "cast"
#include "index/update.wgsl"
#if "cells" in bound
#include "index/bid.wgsl"
#endif
#endif

struct Outcome {
    named: bool,
    element: Input,
}

fn outcome_of(slot: Slot, item: u32, old: Input) -> Outcome {
#if "cells" not in bound
    let sources = counts[slot.counts + item * params.counts_axis0];
    return Outcome(!count_equal(sources, Count()), updated(old, carried[slot.carried + item * params.carried_axis0], sources));
#else
    let bid = cells[slot.cells + item * params.cells_axis0];
#if "source" in bound
    // A tile has only part of the list, and leaves the other winners to other tiles.
    let winner = bid - 1u - params.list_first;
    let along = select(0u, winner, winner < params.list_len) * params.source_list;
    return Outcome(winner < params.list_len, source_read(slot.source + item * params.source_axis0 + along, 0u, 1u)[0]);
#else
    return Outcome(bid != 0u, updated(old, state_of(bid), count_from(1u)));
#endif
#endif
}

fn visit(first: u32, end: u32) {
    var slot = find_slot(first, end);
#if t.skewed
    slot = skewed(slot, slot.table);
#endif
    let failed = check_failed();
    if !slot.present { return; }
    let old = {{ "table_read(slot.table, 1u, slot.items)" if (t.update.include_self or t.items > 1) and not t.clears else Row ~ "()" }};
#for item in range(t.items)
    let new{{ item }} = outcome_of(slot, min({{ item }}u, slot.items - 1u), old[{{ item }}]);
#endfor
    if {% if t.clears %}true{% else %}!failed & ({% for item in range(t.items) %}{{ " | " if not loop.first }}new{{ item }}.named{% endfor %}){% endif %} {
        table_write(slot.table, 1u, slot.items, {{ Row }}(
#for item in range(t.items)
            select(old[{{ item }}], new{{ item }}.element, new{{ item }}.named & !failed),
#endfor
        ));
    }
}
