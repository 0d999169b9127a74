//! The pages that `src/manual.rs` shows must link to no file, since rustdoc would show a dead link and say nothing.

use std::fs;
use std::path::Path;

#[test]
fn every_link_of_the_manual_works_in_rustdoc_and_between_files() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let module = fs::read_to_string(root.join("src/manual.rs")).unwrap();
    let (_, pages) = module.rsplit_once("pages!(").unwrap();
    for page in pages.split_once(')').unwrap().0.split(',').map(str::trim) {
        let text = fs::read_to_string(root.join(format!("docs/{page}.md"))).unwrap();
        for target in text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0) {
            assert!(
                target.starts_with('#') || target.starts_with("https://"),
                "{page}.md must link {target} by a label"
            );
        }
        for label in text.split("][").skip(1).map(|rest| rest.split_once(']').unwrap().0) {
            let definition = format!("[{label}]: ");
            assert!(module.contains(&definition), "src/manual.rs must define [{label}] for {page}.md");
            assert!(text.contains(&definition), "{page}.md must define [{label}]");
        }
    }
}
