use super::*;

fn refusal(declarations: &str, body: &str) -> String {
    let wgsl = format!(
        "@group(0) @binding(0) var<uniform> params: vec4<u32>;
        @group(0) @binding(1) var<storage, read_write> words: array<u32>;
        {declarations}
        @compute @workgroup_size(1) fn main() {{ let x = params.x; {body} }}"
    );
    let error = lower(&wgsl, "refused", None, super::Signature::Own).err().expect("it was lowered").to_string();
    error.split_once("does not cover ").unwrap_or_else(|| panic!("{error}")).1.into()
}

#[test]
fn what_is_not_covered_is_refused_by_name() {
    assert_eq!(refusal("", "words[0] = u32(sin(f32(x)));"), "the function Sin");
    assert_eq!(refusal("", "words[0] = arrayLength(&words);"), "the expression ArrayLength");
    assert_eq!(refusal("", "words[0] = subgroupAdd(x);"), "the statement SubgroupCollectiveOperation");
    assert_eq!(refusal("", "switch x { default: { words[0] = x; } }"), "the statement Switch");
    assert_eq!(refusal("", "var m = mat2x2<f32>(); words[0] = u32(m[x].x);"), "the type Matrix");
    assert_eq!(refusal("", "words[0] = u32(f32(x) % 2.0);"), "the remainder of floats");
    assert_eq!(refusal("var<private> kept: u32;", "words[0] = kept;"), "the Private variable `kept_`");
}
