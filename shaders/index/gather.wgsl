{#
Reads by index, and checks while it does. Where rows are short, an invocation takes a bundle of neighbouring slots,
which fill one word of the output.
#}
fn visit(first: u32, end: u32) {
{{ look_up() }}
#for i in range(t.batch * t.bundle)
    let row{{ i }} = table_read(slot{{ i }}.table + found{{ i }}.table, {{ lane_stride("table") }}, slot{{ i }}.lanes);
#endfor
#for i in range(0, t.batch * t.bundle, t.bundle)
#if t.bundle > 1
    if slot{{ i }}.present {
        let bundle = array<{{ bits }}, {{ t.bundle }}>({% for j in range(i, i + t.bundle) %}{{ ", " if not loop.first }}select({{ bits }}(), row{{ j }}[0], found{{ j }}.inside){% endfor %});
        y_write(slot{{ i }}.y, 1u, min({{ t.bundle }}u, end - slot{{ i }}.number), bundle);
    }
#else
    // With no choice for each lane in between, a row is never unpacked.
    if slot{{ i }}.present & found{{ i }}.inside { y_write(slot{{ i }}.y, {{ lane_stride("y") }}, slot{{ i }}.lanes, row{{ i }}); }
    if slot{{ i }}.present & (found{{ i }}.ignored | found{{ i }}.bad) {
        y_write(slot{{ i }}.y, {{ lane_stride("y") }}, slot{{ i }}.lanes, {{ Row }}());
    }
#endif
#endfor
{{ check_all() -}}
}
