{#
Reads by index, and checks while it does. Where rows are short, an invocation takes a bundle of neighbouring slots,
which fill one word of the output. A line of which much is read goes through workgroup memory, since the cache would
fetch it sector by sector.
#}
#set size = types[operator.input].size
#if t.line
var<workgroup> copied: array<vec4<u32>, LINE / QUAD_LANES>;

fn row_of(slot: Slot, found: Found) -> {{ Row }} {
    let word = copied[found.table / QUAD_LANES][found.table % QUAD_LANES * {{ size }}u / 4u];
    return {{ Row }}((word >> (found.table * {{ 8 * size }}u % 32u)) & {{ (256 ** size - 1) | word }});
}
#else
fn row_of(slot: Slot, found: Found) -> {{ Row }} {
    return table_read(slot.table + found.table, {{ lane_stride("table") }}, slot.lanes);
}
#endif

fn visit(first: u32, end: u32) {
{{ look_up() }}
#for i in range(t.batch * t.bundle)
    var row{{ i }} = row_of(slot{{ i }}, found{{ i }});
#endfor
#for i in range(t.batch * t.bundle)
    if !found{{ i }}.inside { row{{ i }} = {{ Row }}(); }
#endfor
#for i in range(0, t.batch * t.bundle, t.bundle)
#if t.bundle > 1
    if slot{{ i }}.present {
        let bundle = array<{{ bits }}, {{ t.bundle }}>({% for j in range(i, i + t.bundle) %}{{ ", " if not loop.first }}row{{ j }}[0]{% endfor %});
        y_write(slot{{ i }}.y, 1u, min({{ t.bundle }}u, end - slot{{ i }}.number), bundle);
    }
#else
    if slot{{ i }}.present & (found{{ i }}.inside | found{{ i }}.ignored | found{{ i }}.bad) {
        y_write(slot{{ i }}.y, {{ lane_stride("y") }}, slot{{ i }}.lanes, row{{ i }});
    }
#endif
#endfor
{{ check_all() -}}
}
#if t.line
#set rounds = range(t.line // quad_lanes // t.workgroup)

fn visit_line(start: u32, end: u32, invocation: u32) {
    let origin = find_slot(start, end).table;
    let len = params.span0_len.x;
#for i in rounds
    let at{{ i }} = min({{ i }}u * WORKGROUP + invocation, (len - 1u) / QUAD_LANES) * QUAD_LANES;
    let quad{{ i }} = table_read(origin + at{{ i }}, 1u, min(QUAD_LANES, len - at{{ i }}));
#endfor
#for i in rounds
    copied[{{ i }}u * WORKGROUP + invocation] = vec4(
#for lanes in range(quad_lanes) | batch(4 // size)
        {% for lane in lanes %}{{ " | " if not loop.first }}(quad{{ i }}[{{ lane }}] << {{ loop.index0 * 8 * size }}u){% endfor %},
#endfor
    );
#endfor
    workgroupBarrier();
    for (var first = start / {{ t.bundle }}u + invocation; first < end / {{ t.bundle }}u; first += BATCH * WORKGROUP) {
        visit(first, end);
    }
}
#endif
