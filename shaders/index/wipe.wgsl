{# After a failed check, zeroes what a gather has written. #}
fn visit(first: u32, end: u32) {
    if !check_failed() { return; }
    for (var number = first; number < min(first + BATCH * WORKGROUP, end); number += WORKGROUP) {
        y_write(find_slot(number, end).y, 0u, 1u, {{ Row }}());
    }
}
