//! One kernel of each kind is kept in `shaders/expanded`, to be read as plain WGSL and to show what a change does.

use std::collections::BTreeMap;

use super::families::{family_plans, kernels_in, portable};

#[test]
fn one_kernel_of_each_kind() {
    let mut first_of_kind = BTreeMap::new();
    for kernel in kernels_in(family_plans(&portable())) {
        let traversal = minijinja::Value::from_serialize(&kernel.traversal);
        let names = ["name", "pass", "step"].map(|field| traversal.get_attr(field).unwrap().to_string());
        first_of_kind.entry(names.join("_").trim_end_matches('_').replace("__", "_")).or_insert(kernel);
    }
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("../../../shaders/expanded");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for (kind, kernel) in first_of_kind {
        // The libraries before the parameters are the same in every kernel.
        let source = kernel.source().unwrap();
        let own = &source[source.find("// Parameters").unwrap()..];
        settings.bind(|| insta::assert_snapshot!(kind, format!("// {}\n\n{own}", kernel.label())));
    }
}
