{# After a failed check, zeroes what a gather has written. #}
#include "lib/status.wgsl"

fn visit(first: u32) {
    if !check_failed() { return; }
    for (var number = first; number < min(first + TURNS * WORKGROUP, params.points); number += WORKGROUP) {
        y_write(point_of_width(number, 1u).at.y, 0u, 1u, {{ Run }}());
    }
}
