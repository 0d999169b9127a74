{# Lists, for `sort.wgsl`, the element that each index names or else a spare key, and its source or the offset of that. #}
fn visit(first: u32, end: u32) {
{{ look_up() }}
#for i in range(t.batch)
    let payload{{ i }} = {{ "source_read(slot" ~ i ~ ".source, 0u, 1u)[0]" if "source" in bound else "slot" ~ i ~ ".source" }};
#endfor
#for i in range(t.batch)
    if slot{{ i }}.present {
        entries[slot{{ i }}.number] = vec2(slot{{ i }}.key + select(params.spare_key, found{{ i }}.key, found{{ i }}.inside), payload{{ i }});
    }
#endfor
{{ check_all() -}}
}
