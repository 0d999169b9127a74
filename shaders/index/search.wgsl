{# Finds the first bad index, if an earlier pass has noticed one that it could not place. #}
fn visit(first: u32, end: u32) {
    if check_failed() { note_bad_indices(first, end); }
}
