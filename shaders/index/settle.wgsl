{# Updates each element of the destination that has a bid from `claim.wgsl`, or a state carried by `groups.wgsl`. #}
#include "index/update.wgsl"

fn visit(first: u32, end: u32) {
    let slot = find_slot(first, end);
#if "cells" in bound
    let bid = cells[slot.cells];
    let sources = count_from(u32(bid != 0u));
    let state = State({{ "U64(bid, 0u)" if operator.kind.name == "integer" else "bid" if t.update.include_self else "bid - 1u" }});
#else
    let sources = counts[slot.counts];
    let state = carried[slot.carried];
#endif
    if check_failed() | !slot.present | count_equal(sources, Count()) { return; }
    let old = {{ "table_read(slot.table, 0u, 1u)[0]" if t.update.include_self else "Input()" }};
    table_write(slot.table, 0u, 1u, {{ Row }}(updated(old, state, sources)));
}
