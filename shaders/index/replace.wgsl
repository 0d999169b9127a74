{# Finds the last source of each element of a short line in workgroup memory, and then rewrites the line in order. #}
#set quad_lanes = 16 // types[operator.input].size
const LINE = {{ t.line }}u;
const QUAD_LANES = {{ quad_lanes }}u;

var<workgroup> winners: array<atomic<u32>, LINE>;

// The cells of one lane lie side by side, which spares the sweep bank conflicts.
fn cell_of(element: u32) -> u32 {
    return element % QUAD_LANES * (LINE / QUAD_LANES) + element / QUAD_LANES;
}

fn visit(first: u32, end: u32) {
{{ look_up() }}
#for i in range(t.batch)
    if found{{ i }}.inside { atomicMax(&winners[cell_of(found{{ i }}.table)], slot{{ i }}.axis0 + 1u); }
#endfor
}

fn visit_line(start: u32, end: u32, invocation: u32) {
    for (var cell = invocation; cell < LINE; cell += WORKGROUP) {
        atomicStore(&winners[cell], 0u);
    }
    workgroupBarrier();
    for (var first = start + invocation; first < end; first += BATCH * WORKGROUP) {
        visit(first, end);
    }
    workgroupBarrier();
    // Not earlier, since FXC refuses barriers behind a branch on a buffer.
    if check_failed() { return; }
    let origin = find_slot(start, end);
    for (var at = invocation * QUAD_LANES; at < params.span0_len.x; at += WORKGROUP * QUAD_LANES) {
#for lane in range(quad_lanes)
        let winner{{ lane }} = atomicLoad(&winners[cell_of(at + {{ lane }}u)]);
#endfor
        if ({% for lane in range(quad_lanes) %}{{ " | " if not loop.first }}winner{{ lane }}{% endfor %}) == 0u { continue; }
        let count = min(QUAD_LANES, params.span0_len.x - at);
        var elements = table_read(origin.table + at, 1u, count);
#for lane in range(quad_lanes)
        let source{{ lane }} = source_read(origin.source + (max(winner{{ lane }}, 1u) - 1u) * params.source_axis0, 0u, 1u)[0];
        elements[{{ lane }}] = select(elements[{{ lane }}], source{{ lane }}, winner{{ lane }} != 0u);
#endfor
        table_write(origin.table + at, 1u, count, elements);
    }
}
