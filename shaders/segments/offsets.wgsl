{# Reads the offsets of a segment of the tile. -#}
#from "lib/convert.wgsl" import to_i64
#for bound in ["start", "end"]
fn {{ bound }}_of(segment: u32) -> U64 {
    let stored = {{ bound }}s_read(params.{{ bound }}s.origin + segment * params.offset_strides.{{ bound }}s, 0u, 1u)[0];
    return {{ to_i64(key.offsets_type, "stored") }};
}

#endfor
