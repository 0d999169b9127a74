{# Lists, for `sort.wgsl`, the element that each index names and the offset of its source. Others get a spare key. #}
fn visit(first: u32) {
{{ look_up() }}
#for i in range(t.batch)
    if slot{{ i }}.present {
        entries[slot{{ i }}.number] = vec2(slot{{ i }}.key + select(params.spare_key, found{{ i }}.key, found{{ i }}.inside), slot{{ i }}.source);
    }
#endfor
{{ check_all() -}}
}
