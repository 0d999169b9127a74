{# Finds the first bad index, if an earlier pass has noticed one that it could not place. #}
#include "index/find.wgsl"

fn visit(first: u32) {
    if check_failed() { note_bad_indices(first); }
}
