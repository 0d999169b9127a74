fn visit(tile: u32, invocation: u32) {
#for i in rounds
    let entry{{ i }} = entry_at(tile, {{ i }}u * WORKGROUP + invocation);
#endfor
    atomicStore(&cells[invocation], 0u);
    workgroupBarrier();
#for i in rounds
    atomicAdd(&cells[digit_of(entry{{ i }}, params.shift)], 1u);
#endfor
    workgroupBarrier();
    if invocation <= params.mask { histogram[row_of(invocation) + tile] = atomicLoad(&cells[invocation]); }
}
