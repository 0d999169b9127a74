{# Looks for bad indices before anything is written. #}
fn visit(first: u32, end: u32) {
{{ look_up() }}
{{ check_all() -}}
}
