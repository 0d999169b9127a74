{#
Writes by index: a source, a constant, or the operator's identity. After `claim.wgsl`, only the indices that have won
their cells do so.
#}
fn visit(first: u32, end: u32) {
    if check_failed() { return; }
{{ look_up() }}
#for i in range(t.batch) if "cells" in bound
    slot{{ i }}.present &= cells[slot{{ i }}.cells + found{{ i }}.cells] == slot{{ i }}.order + 1u;
#endfor
#for i in range(t.batch)
#if "source" in bound
    // Rows that have lost all read the same place, which costs no traffic.
    let source{{ i }} = {{ "select(params.source.origin, slot" ~ i ~ ".source, slot" ~ i ~ ".present)" if t.items > 1 else "slot" ~ i ~ ".source" }};
    let row{{ i }} = source_read(source{{ i }}, {{ item_stride("source") }}, slot{{ i }}.items);
#else
#set constant = "params.constants.scalar" ~ (".x" if bits == "u32" else "") if operator.kind.name == "cast" else "result0(identity())"
    let row{{ i }} = {{ Row }}({{ ([constant] * t.items) | join(", ") }});
#endif
#endfor
#for i in range(t.batch)
    if slot{{ i }}.present & found{{ i }}.inside {
        table_write(slot{{ i }}.table + found{{ i }}.table, {{ item_stride("table") }}, slot{{ i }}.items, row{{ i }});
    }
#endfor
}
