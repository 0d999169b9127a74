{#
A step of the first partition of a sum by buckets. Its entries are made as the indices are read: the number of an element
of the table or else a spare one, and the bits of a source as an f32. The step that counts also checks the indices, and notes
any `disorder` of their buckets. Without that, the entries go straight to where the last partition would leave them.
#}
#include "index/find.wgsl"
#set names = operands | map(attribute="name") | list
const HELD = TURNS;

// The key of a bad index. No entry is used once there is one.
const BAD = 0xfffffffeu;

#with key = key.sort, Entry = "U64"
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

#if key.step == "count"
fn bucket_of(entry: Entry) -> u32 {
    return entry.x >> (params.bucket_shift & 31u);
}

fn check_entries(first: u32, held: array<{{ Entry }}, HELD>) {
    var bad = false;
    var falls = 0u;
#for i in range(key.held)
    bad |= held[{{ i }}].x == BAD;
#if i > 0
    falls += u32(bucket_of(held[{{ i }}]) < bucket_of(held[{{ i - 1 }}]));
#endif
#endfor
    if bad { note_bad_indices(first); }
    // Nearly always that has shown any disorder. Otherwise each entry is compared with its neighbour.
    if falls == 0u {
#for i in range(key.held)
        falls += u32(bucket_of(entry_at(first + {{ i }}u * WORKGROUP + 1u)) < bucket_of(held[{{ i }}]));
#endfor
    }
    if falls != 0u && atomicLoad(&disorder[0]) == 0u { atomicStore(&disorder[0], 1u); }
}
#else
fn list_in_order(first: u32) {
    let held = load_held(line_of(0u), first, WORKGROUP);
#for i in range(key.held)
    let at{{ i }} = first + {{ i }}u * WORKGROUP;
    if at{{ i }} < params.entries { {{ "entries" if "entries" in names else "sorted" }}[at{{ i }}] = held[{{ i }}]; }
#endfor
}
#endif

#include "sort/" ~ key.step ~ ".wgsl"
#endwith
