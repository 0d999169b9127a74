{# Looks for bad indices before anything is written. #}
#include "index/look_up.wgsl"

fn visit(first: u32) {
    check(first, look_up(first));
}
