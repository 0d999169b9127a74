{# Writes a constant by index, or each source whose position has won its cell in `claim.wgsl`. #}
fn visit(first: u32, end: u32) {
    if check_failed() { return; }
{{ look_up() }}
#for i in range(t.batch)
#if "source" in bound
    let row{{ i }} = source_read(slot{{ i }}.source, {{ lane_stride("source") }}, slot{{ i }}.lanes);
    slot{{ i }}.present &= cells[slot{{ i }}.cells + found{{ i }}.cells] == position_of(slot{{ i }}).x + 1u;
#else
    let row{{ i }} = {{ Row }}({{ (["params.scalar" ~ (".x" if bits == "u32" else "")] * t.lanes) | join(", ") }});
#endif
#endfor
#for i in range(t.batch)
    if slot{{ i }}.present & found{{ i }}.inside {
        table_write(slot{{ i }}.table + found{{ i }}.table, {{ lane_stride("table") }}, slot{{ i }}.lanes, row{{ i }});
    }
#endfor
}
