//! The examples as a user runs them, at small sizes.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use serde_json::json;

/// What the example prints, without the lines that depend on the device. An error starts with its exit code.
pub fn run(example: &str, arguments: &[&str]) -> String {
    run_with_input(example, arguments, Stdio::null())
}

/// Cargo builds and starts the example, unless `LONGSTRIDE_TEST_EXAMPLES` names a folder of examples that are built.
fn command(example: &str) -> Command {
    if let Some(folder) = env::var_os("LONGSTRIDE_TEST_EXAMPLES") {
        return Command::new(Path::new(&folder).join(example).with_extension(env::consts::EXE_EXTENSION));
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["run", "--quiet", "--example", example]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release")).arg("--");
    cargo
}

fn run_with_input(example: &str, arguments: &[&str], input: impl Into<Stdio>) -> String {
    let output = command(example).env("RUST_BACKTRACE", "0").args(arguments).stdin(input).output();
    let output = output.expect("cargo must be there, or LONGSTRIDE_TEST_EXAMPLES name the folder of built examples");
    let [printed, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if !output.status.success() {
        // Each system words an exit status in its own way.
        let status = output.status.code().map_or_else(|| output.status.to_string(), |code| format!("exit code {code}"));
        let message = &errors[errors.find("Error").unwrap_or(0)..];
        return format!("{status}\n{}", message.replace("\r\n", "\n"));
    }
    let varies = |line: &&str| ["device", "time", "memory", "wrote"].iter().any(|label| line.starts_with(label));
    printed.lines().filter(|line| !varies(line)).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn batch_statistics() {
    insta::assert_snapshot!(run("batch_statistics", &["--images", "4"]));
}

#[test]
fn embedding() {
    insta::assert_snapshot!(run("embedding", &["--rows", "500", "--width", "96", "--tokens", "2000"]));
}

#[test]
fn graph_messages() {
    insta::assert_snapshot!(run("graph_messages", &["--nodes", "700", "--edges", "5000", "--width", "12"]));
}

#[test]
fn sample_tokens() {
    let sample = |options: &[&str]| run("sample_tokens", &[&["--vocabulary", "20011"], options].concat());
    let printed = [sample(&[]), sample(&["--top-k", "1"]), sample(&["--top-k", "20012"])];
    insta::assert_snapshot!(printed.join("\n"));
}

#[test]
fn language_model_loss() {
    insta::assert_snapshot!(run("language_model_loss", &["--tokens", "40", "--vocabulary", "5003"]));
}

#[test]
fn large_max_pool_of_generated_images() {
    insta::assert_snapshot!(run("large_max_pool", &["--batch", "1"]));
}

#[test]
fn large_max_pool_from_file_to_file() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["in", "out"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    let values: Vec<f32> = (0..12u8).map(f32::from).collect();
    let view = TensorView::new(Dtype::F32, vec![1, 1, 3, 4], bytemuck::cast_slice(&values)).unwrap();
    let file = safetensors::serialize([("image", view)], None).unwrap();

    fs::write(&input, &file).unwrap();
    let printed = run("large_max_pool", &["--input", &input, "--output", &output]);
    assert!(printed.contains("all 4 elements are right"), "{printed}");
    let written = fs::read(&output).unwrap();
    let result = SafeTensors::deserialize(&written).unwrap().tensor("output").unwrap();
    assert_eq!(result.shape(), [1, 1, 2, 2]);
    assert_eq!(bytemuck::pod_collect_to_vec::<u8, f32>(result.data()), [5., 7., 9., 11.]);

    fs::write(&input, &file[..file.len() - 1]).unwrap();
    let printed = run("large_max_pool", &["--input", &input]);
    assert!(printed.contains("not a complete safetensors file"), "{printed}");
}

/// A safetensors file with one image under each of `names`.
fn images(names: &[&str]) -> Vec<u8> {
    let image = || TensorView::new(Dtype::U8, vec![1, 1, 2, 2], &[1, 2, 3, 4]).unwrap();
    safetensors::serialize(names.iter().map(|&name| (name, image())), None).unwrap()
}

fn pool_image(name: &str, input: &Path, output: &Path) -> String {
    let [input, output] = [input, output].map(|path| path.to_str().unwrap());
    run("large_max_pool", &["--backend", "cpu", "--tensor", name, "--input", input, "--output", output])
}

#[test]
fn large_max_pool_never_replaces_its_input() {
    let folder = tempfile::tempdir().unwrap();
    let [input, dotted, hard_link] = ["in", "./in", "hard"].map(|name| folder.path().join(name));
    // The input looks like an earlier result.
    fs::write(&input, images(&["output"])).unwrap();
    fs::hard_link(&input, &hard_link).unwrap();
    #[cfg(unix)]
    let symbolic_link = folder.path().join("symbolic");
    #[cfg(unix)]
    std::os::unix::fs::symlink(&input, &symbolic_link).unwrap();
    for output in [
        &dotted,
        &hard_link,
        #[cfg(unix)]
        &symbolic_link,
    ] {
        let printed = pool_image("output", &input, output);
        assert!(printed.starts_with("exit code 1") && printed.contains("it is the input"), "{printed}");
        assert_eq!(fs::read(output).unwrap(), images(&["output"]));
    }
}

#[test]
fn large_max_pool_replaces_only_an_earlier_result_and_only_by_a_whole_file() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output, witness] = ["in", "out", "witness"].map(|name| folder.path().join(name));
    fs::write(&input, images(&["image"])).unwrap();
    fs::write(&output, images(&["output", "weights"])).unwrap();
    let printed = pool_image("image", &input, &output);
    assert!(printed.contains("other than an earlier result"), "{printed}");
    assert_eq!(fs::read(&output).unwrap(), images(&["output", "weights"]));

    // A second name for the earlier result shows that its bytes are never written over.
    fs::write(&output, images(&["output"])).unwrap();
    fs::hard_link(&output, &witness).unwrap();
    let printed = pool_image("image", &input, &output);
    let written = fs::read(&output).unwrap();
    assert_eq!(SafeTensors::deserialize(&written).unwrap().tensor("output").unwrap().data(), [4], "{printed}");
    assert_eq!(fs::read(&witness).unwrap(), images(&["output"]));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn reduction_errors_stay_within_a_few_roundings() {
    let table = run("reduction_error", &["--bits", "20"]);
    let errors: Vec<f64> = table.split('|').filter_map(|cell| cell.trim().parse().ok()).collect();
    assert_eq!(errors.len(), 39, "{table}");
    assert!(errors.iter().all(|&error| error < 16.0), "{table}");
    // The device's name and its errors vary.
    insta::with_settings!({ filters => [(r"\A.*\n\n", ""), (r"\d+\.\d \|", "ERROR |")] }, {
        insta::assert_snapshot!(table);
    });
}

#[test]
fn replay() {
    // The bytes 1, 2, 3 and 4.
    let inputs =
        json!({ "input": { "dtype": "u8", "shape": [2, 2], "strides": [2, 1], "offset": 0, "data": "AQIDBA==" } });
    let cases = [("amax", 1), ("amax", 2), ("median", 1)].map(|(op, dim)| {
        let args = json!({ "dims": [dim], "keepdim": false });
        json!({ "id": format!("{op} {dim}"), "op": op, "args": args, "inputs": inputs }).to_string()
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, cases.join("\n")).unwrap();
    insta::assert_snapshot!(run_with_input("replay", &[], file.reopen().unwrap()));
}

#[test]
fn self_check() {
    insta::assert_snapshot!(run("self_check", &["--memory", "2", "--cases", "70"]));
}
