{# Reads the indices of all points of an invocation, each before the first is used. #}
#include "index/find.wgsl"

struct Lookup {
    point: Point,
    found: Found,
}

fn look_up(first: u32) -> array<Lookup, POINTS> {
#for i in range(key.turns * key.joined)
    let point{{ i }} = nth_point(first, {{ i }}u);
    let index{{ i }} = index_of(point{{ i }});
#endfor
    return array<Lookup, POINTS>(
#for i in range(key.turns * key.joined)
        Lookup(point{{ i }}, find(index{{ i }})),
#endfor
    );
}

#if reports
fn check(first: u32, lookups: array<Lookup, POINTS>) {
    var bad = false;
#for i in range(key.turns * key.joined)
    bad |= lookups[{{ i }}].found.bad;
#endfor
    if bad { note_bad_indices(first); }
}
#endif
