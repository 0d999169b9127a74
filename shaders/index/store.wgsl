{# Writes a constant or a source by index. With `cells`, only where the position has won its cell in `claim.wgsl`. #}
fn visit(first: u32, end: u32) {
    if check_failed() { return; }
{{ look_up() }}
#for i in range(t.batch)
#if "source" in bound
    let row{{ i }} = source_read(slot{{ i }}.source, {{ lane_stride("source") }}, slot{{ i }}.lanes);
#else
    let row{{ i }} = {{ Row }}({{ (["params.scalar" ~ (".x" if bits == "u32" else "")] * t.lanes) | join(", ") }});
#endif
    let won{{ i }} = {{ "cells[slot" ~ i ~ ".cells + found" ~ i ~ ".cells] == position_of(slot" ~ i ~ ").x + 1u" if "cells" in bound else "true" }};
#endfor
#for i in range(t.batch)
    if slot{{ i }}.present & found{{ i }}.inside & won{{ i }} {
        table_write(slot{{ i }}.table + found{{ i }}.table, {{ lane_stride("table") }}, slot{{ i }}.lanes, row{{ i }});
    }
#endfor
}
