{#
A step of the first partition of a sum by buckets. Its entries are made as the indices are read: the number of an element
of the table or else a spare one, and the bits of a source as an f32. The step that counts also checks the indices.
#}
#include "index/find.wgsl"
const HELD = TURNS;

// The key of a bad index. No entry is used once there is one.
const BAD = 0xfffffffeu;

#with key = key.sort
#include "sort/entry.wgsl"

fn entry_at(number: u32) -> Entry {
    let point = point_of_width(number, 1u);
    let found = find(index_of(point));
    let cell = select(select(params.spare_key, BAD, found.bad), point.at.key + found.at.key, found.inside);
#if key.step == "count"
    return select(PADDING, Entry(cell, 0u), point.present);
#else
    return select(PADDING, Entry(cell, real_bits(value_of(source_read(point.at.source, 0u, 1u)[0]))), point.present);
#endif
}

#if reports
fn check_entries(first: u32, held: array<Entry, HELD>) {
    var bad = false;
#for i in range(key.held)
    bad |= held[{{ i }}].x == BAD;
#endfor
    if bad { note_bad_indices(first); }
}

#endif
#include "sort/" ~ key.step ~ ".wgsl"
#endwith
