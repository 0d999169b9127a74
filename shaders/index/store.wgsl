{# Writes a constant by index, or each source whose position has won its cell in `claim.wgsl`. #}
fn visit(first: u32) {
    if check_failed() { return; }
{{ look_up() }}
#for i in range(t.batch)
#if "source" in bound
    let row{{ i }} = source_read(slot{{ i }}.source, {{ lane_stride("source") }}, slot{{ i }}.lanes);
    let won{{ i }} = cells[slot{{ i }}.cells + found{{ i }}.cells] == position_of(slot{{ i }}).x + 1u;
#elif loop.first
    let value = params.scalar{{ ".x" if types[operator.input].size < 8 }};
    let row = {{ Row }}({{ (["value"] * t.lanes) | join(", ") }});
#endif
#endfor
#for i in range(t.batch)
    if slot{{ i }}.present & found{{ i }}.inside{{ " & won" ~ i if "source" in bound }} {
        table_write(slot{{ i }}.table + found{{ i }}.table, {{ lane_stride("table") }}, slot{{ i }}.lanes, row{{ i if "source" in bound }});
    }
#endfor
}
