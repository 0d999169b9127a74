{# After a failed check, records the value of the first bad index, and wipes what a gather has written. #}
fn visit(first: u32) {
    if !check_failed() { return; }
    let position = first_bad_position();
    for (var number = first; number < min(first + BATCH * WORKGROUP, params.slots); number += WORKGROUP) {
        let slot = find_slot(number);
        if all(position_of(slot) == position) { note_bad_value(index_of(slot)); }
#if "y" in bound
        y_write(slot.y, 0u, 1u, {{ Row }}());
#endif
    }
}
