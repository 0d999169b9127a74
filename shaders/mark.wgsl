// Ends each compute pass, so that the host can tell whether all of them ran.
@group(0) @binding(0) var<storage, read_write> marks: u32;

@compute @workgroup_size(1)
fn main() {
    marks += 1u;
}
