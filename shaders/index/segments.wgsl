{# Folds each segment of sorted entries into the element that its key names. Each point is a segment. #}
#include "index/tree.wgsl"
#include "index/update.wgsl"
#set Bits = types[operator.input].bits

#if key.carries
#include "index/carry.wgsl"

fn fold_segment(point: Point, found: Found, start: u32, end: u32) {
    let states = range_states(point, start, end);
    let at = point.at.carried + found.at.carried;
    let sources = count_from(end - start);
#for item in range(key.items)
    if {{ item }}u < point.items { carry(at + {{ item }}u * item_strides().carried, states[{{ item }}], sources); }
#endfor
}
#else
fn new_row(point: Point, old: array<{{ Bits }}, ITEMS>, start: u32, end: u32) -> array<{{ Bits }}, ITEMS> {
    const LAST_WINS = {{ (operator.kind.name == "move") | lower }};
    let sources = count_from(end - start);
    let states = fold_range(point, select(start, end - 1u, LAST_WINS), end);
    var row: array<{{ Bits }}, ITEMS>;
#if operator.kind.name == "sum" and operator.terms == "full_range"
    // As `range_states`, but the update may overflow too.
    var values: array<Value, ITEMS>;
#for item in range(key.items)
    values[{{ item }}] = plain_update(old[{{ item }}], states[{{ item }}].sum.plain, sources);
#endfor
    var again = not_finite(values);
    for (var item = 0u; again != 0u; item++) {
        let finite = (again & 1u) == 0u;
        again >>= 1u;
        if finite { continue; }
        let value = new_value(item_of(old, item), fold_item(point, start, end, item), sources);
#for i in range(key.items)
        if item == {{ i }}u { values[{{ i }}] = value; }
#endfor
    }
#for item in range(key.items)
    row[{{ item }}] = output_of(values[{{ item }}]);
#endfor
#else
#for item in range(key.items)
    row[{{ item }}] = updated(old[{{ item }}], states[{{ item }}], sources);
#endfor
#endif
    return row;
}

fn fold_segment(point: Point, found: Found, start: u32, end: u32) {
    let at = point.at.table + found.at.table;
#if key.update.include_self
    let old = table_read(at, item_strides().table, point.items);
#else
    let old = array<{{ Bits }}, ITEMS>();
#endif
    table_write(at, item_strides().table, point.items, new_row(point, old, start, end));
}
#endif

fn visit(first: u32) {
    let point = nth_point(first, 0u);
    let start = ranges[point.at.segment].x;
    let end = ranges[point.at.segment].y;
    if !point.present | (start >= min(end, params.entries)) { return; }
    // A key without entries has any range, but not one that starts with that key.
    let key = entries[start].x;
    let found = element_of(key);
    if !found.inside | ((params.by_entry == 0u) & (key != point.at.segment)) { return; }
    fold_segment(point, found, start, end);
}
