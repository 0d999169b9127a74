{# Lists an entry to be sorted for each index: the key of its element or else a spare one, and a payload. #}
#include "index/look_up.wgsl"

fn payload_of(point: Point) -> u32 {
#if key.sorts_sources
    return source_read(point.at.source, 0u, 1u)[0];
#else
    return point.at.source;
#endif
}

fn list(lookup: Lookup, payload: u32) {
    if !lookup.point.present { return; }
    let key = lookup.point.at.key + select(params.spare_key, lookup.found.at.key, lookup.found.inside);
    entries[lookup.point.number] = vec2(key, payload);
}

fn visit(first: u32) {
    let lookups = look_up(first);
#for i in range(key.turns)
    let payload{{ i }} = payload_of(lookups[{{ i }}].point);
#endfor
#for i in range(key.turns)
    list(lookups[{{ i }}], payload{{ i }});
#endfor
    check(first, lookups);
}
