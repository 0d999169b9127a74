{#
Reads by index, and checks while it does. Where rows are short, an invocation takes a bundle of neighbouring slots,
which fill one word of the output.
#}
#set packed = t.items > 1 and types[operator.input].size < 4
#macro write(i, row)
y_write(slot{{ i }}.y, {{ item_stride("y") }}, slot{{ i }}.items, {{ row }});
{%- endmacro %}
fn visit(first: u32, end: u32) {
{{ look_up() }}
#for i in range(t.batch * t.bundle)
    var row{{ i }} = table_read(slot{{ i }}.table + found{{ i }}.table, {{ item_stride("table") }}, slot{{ i }}.items);
#endfor
#for i in range(t.batch * t.bundle) if not packed
    if !found{{ i }}.inside { row{{ i }} = {{ Row }}(); }
#endfor
#for i in range(0, t.batch * t.bundle, t.bundle)
#if t.bundle > 1
    if slot{{ i }}.present {
        let bundle = array<{{ bits }}, {{ t.bundle }}>({% for j in range(i, i + t.bundle) %}{{ ", " if not loop.first }}row{{ j }}[0]{% endfor %});
        y_write(slot{{ i }}.y, 1u, min({{ t.bundle }}u, end - slot{{ i }}.number), bundle);
    }
#elif packed
    // With no choice for each item in between, a row is never unpacked.
    if slot{{ i }}.present & found{{ i }}.inside { {{ write(i, "row" ~ i) }} }
    if slot{{ i }}.present & (found{{ i }}.ignored | found{{ i }}.bad) { {{ write(i, Row ~ "()") }} }
#else
    if slot{{ i }}.present & (found{{ i }}.inside | found{{ i }}.ignored | found{{ i }}.bad) { {{ write(i, "row" ~ i) }} }
#endif
#endfor
{{ check_all() -}}
}
