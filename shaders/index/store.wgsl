{#
Writes by index: a source, a constant, or the operator's identity. After `atomic.wgsl`, only the indices that have won
their cells do so.
#}
#include "index/look_up.wgsl"
#set Bits = types[operator.input].bits

// The point of a lookup, which is present only if it may write.
fn writer(lookup: Lookup) -> Point {
    var point = in_whole_words(lookup.point, lookup.point.at.table + lookup.found.at.table);
#if key.only_winners
    point.present &= cells[point.at.cells + lookup.found.at.cells] == point.at.order + 1u;
#endif
    return point;
}

fn row_of(point: Point) -> array<{{ Bits }}, ITEMS> {
#if key.has_source
    // Rows that have lost all read the same place, which costs no traffic.
    let at = select(params.origins.source, point.at.source, point.present | (ITEMS == 1u));
    return source_read(at, item_strides().source, point.items);
#else
#if operator.kind.name == "move"
    let element = fill_value();
#else
    let element = result0(identity());
#endif
    return array<{{ Bits }}, ITEMS>({% for item in range(key.items) %}element, {% endfor %});
#endif
}

fn store(point: Point, found: Found, row: array<{{ Bits }}, ITEMS>) {
    if point.present & found.inside {
        table_write(point.at.table + found.at.table, item_strides().table, point.items, row);
    }
}

fn visit(first: u32) {
    if check_failed() { return; }
    let lookups = look_up(first);
#for i in range(key.turns)
    let point{{ i }} = writer(lookups[{{ i }}]);
#endfor
#for i in range(key.turns)
    let row{{ i }} = row_of(point{{ i }});
#endfor
#for i in range(key.turns)
    store(point{{ i }}, lookups[{{ i }}].found, row{{ i }});
#endfor
}
