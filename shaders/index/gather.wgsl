{# Reads by index, and checks while it does. An index that is ignored or bad gives zeros. #}
#include "index/look_up.wgsl"
#set Bits = types[operator.input].bits

// The elements that a point has read.
struct Fetched {
    point: Point,
    found: Found,
    row: array<{{ Bits }}, ITEMS>,
}

fn fetch(lookup: Lookup) -> Fetched {
    let point = in_whole_words(lookup.point, lookup.point.at.y);
    let row = table_read(point.at.table + lookup.found.at.table, item_strides().table, point.items);
    return Fetched(point, lookup.found, row);
}

fn row_or_zeros(fetched: Fetched) -> array<{{ Bits }}, ITEMS> {
    var row = fetched.row;
    if !fetched.found.inside { row = Fetched().row; }
    return row;
}

#if key.joined > 1
// The points of a turn have one item each, and fill one word.
fn store(turn: array<Fetched, JOINED>) {
    let point = turn[0].point;
    if !point.present { return; }
    y_write(point.at.y, 1u, min(JOINED, params.points - point.number), array<{{ Bits }}, JOINED>(
#for i in range(key.joined)
        row_or_zeros(turn[{{ i }}])[0],
#endfor
    ));
}
#else
fn store(turn: array<Fetched, JOINED>) {
    let point = turn[0].point;
    let found = turn[0].found;
    let zeros = found.ignored | found.bad;
    let stride = item_strides().y;
#if key.items > 1 and types[operator.input].size < 4
    // With no choice for each item in between, the words of a row are never unpacked.
    if point.present & found.inside { y_write(point.at.y, stride, point.items, turn[0].row); }
    if point.present & zeros { y_write(point.at.y, stride, point.items, Fetched().row); }
#else
    let row = row_or_zeros(turn[0]);
    if point.present & (found.inside | zeros) { y_write(point.at.y, stride, point.items, row); }
#endif
}
#endif

fn visit(first: u32) {
    let lookups = look_up(first);
#for turn in range(key.turns)
    let turn{{ turn }} = array<Fetched, JOINED>(
#for i in range(turn * key.joined, (turn + 1) * key.joined)
        fetch(lookups[{{ i }}]),
#endfor
    );
#endfor
#for turn in range(key.turns)
    store(turn{{ turn }});
#endfor
    check(first, lookups);
}
