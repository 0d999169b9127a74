//! The volume example, on files as NumPy and safetensors save them.

use std::fs;
use std::io::Cursor;
use std::path::MAIN_SEPARATOR;

use npyz::{AutoSerialize, Order, WriteOptions, WriterBuilder};
use safetensors::tensor::{Dtype, TensorView};

use crate::examples::run;

const SHAPE: [u64; 3] = [3, 5, 6];

fn npy<T: AutoSerialize>(shape: &[u64], order: Order, values: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer =
        WriteOptions::new().default_dtype().shape(shape).order(order).writer(&mut file).begin_nd().unwrap();
    writer.extend(values).unwrap();
    writer.finish().unwrap();
    file
}

fn safetensors(dtype: Dtype, shape: &[u64], bytes: &[u8]) -> Vec<u8> {
    let view = TensorView::new(dtype, shape.iter().map(|&len| len as usize).collect(), bytes).unwrap();
    safetensors::serialize([("volume", view)], None).unwrap()
}

/// What the example prints for a file, and the width and pixels of each image that it writes.
fn pyramid(name: &str, file: &[u8]) -> (String, Vec<(u32, Vec<u8>)>) {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join(name), folder.path().to_str().unwrap());
    fs::write(&input, file).unwrap();
    let printed = run("volume_pyramid", &[input.to_str().unwrap(), "--output", output]);
    let printed = printed.replace(&format!("{output}{MAIN_SEPARATOR}"), "");
    let images = (0..).map_while(|level| fs::read(folder.path().join(format!("level-{level}.png"))).ok());
    let images = images.map(|image| {
        let mut reader = png::Decoder::new(Cursor::new(image)).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        (reader.next_frame(&mut pixels).unwrap().width, pixels)
    });
    (printed, images.collect())
}

#[test]
fn every_format_and_order_gives_the_same_levels() {
    let expected = pyramid("c.npy", &npy(&SHAPE, Order::C, 0..90u8));
    insta::assert_snapshot!(expected.0);
    // The middle slices hold 30..60, then [63.5, 65.5, 67.5, 75.5, ..], then [48, 51, 63, 66], then one value.
    let ramp = (0..30).map(|step| (f64::from(step) / 29.0 * 255.0).round() as u8).collect();
    let halved = vec![0, 20, 41, 122, 143, 163, 214, 235, 255];
    assert_eq!(expected.1, [(6, ramp), (3, halved), (2, vec![0, 43, 213, 255]), (1, vec![0])]);

    let by_columns = (0..90u8).map(|at| f32::from(at % 3 * 30 + at / 3 % 5 * 6 + at / 15));
    assert_eq!(pyramid("fortran.npy", &npy(&SHAPE, Order::Fortran, by_columns)), expected);
    assert_eq!(pyramid("v.safetensors", &safetensors(Dtype::I8, &SHAPE, &Vec::from_iter(0..90))), expected);
}

#[test]
fn wide_types_keep_small_differences_between_large_values() {
    let (printed, images) = pyramid("f64.npy", &npy(&SHAPE, Order::C, (0..90).map(|at| 1e9 + f64::from(at))));
    let first = "f64[3, 5, 6]: 1.000000000000e9 to 1.000000089000e9, mean 1.000000044500e9, deviation 2.598e1";
    assert!(printed.contains(first), "{printed}");
    assert_eq!(images, pyramid("u8.npy", &npy(&SHAPE, Order::C, 0..90u8)).1);
    assert_eq!(pyramid("i32.npy", &npy(&SHAPE, Order::C, 1_000_000_000..1_000_000_090i32)), (printed, images));
}

#[test]
fn an_image_does_not_replace_the_volume() {
    let (folder, volume) = (tempfile::tempdir().unwrap(), npy(&SHAPE, Order::C, 0..90u8));
    let input = folder.path().join("volume.npy");
    fs::write(&input, &volume).unwrap();
    fs::hard_link(&input, folder.path().join("level-0.png")).unwrap();
    let printed = run("volume_pyramid", &[input.to_str().unwrap(), "--output", folder.path().to_str().unwrap()]);
    assert!(printed.contains("it is not a PNG image"), "{printed}");
    assert_eq!(fs::read(&input).unwrap(), volume);
}

#[test]
fn a_file_that_cannot_be_used_gets_a_message_naming_the_cause() {
    let (whole, tensors) = (npy(&SHAPE, Order::C, [0f32; 90]), safetensors(Dtype::U8, &SHAPE, &[0; 90]));
    let edited = |from: &str, to: &str| {
        let at = whole.windows(from.len()).position(|bytes| bytes == from.as_bytes()).unwrap();
        [&whole[..at], to.as_bytes(), &whole[at + to.len()..]].concat()
    };
    let files = [
        ("short.npy", whole[..whole.len() - 1].to_vec()),
        ("header.npy", whole[..20].to_vec()),
        ("short.safetensors", tensors[..tensors.len() - 1].to_vec()),
        ("i16.npy", npy(&SHAPE, Order::C, [0i16; 90])),
        ("u16.safetensors", safetensors(Dtype::U16, &SHAPE, &[0; 180])),
        ("big-endian.npy", edited("<f4", ">f4")),
        ("flat.npy", npy(&[90], Order::C, [0u8; 90])),
        ("empty.npy", npy(&[3, 0, 6], Order::C, [0u8; 0])),
        ("volume.tiff", whole.clone()),
    ];
    insta::assert_snapshot!(String::from_iter(files.map(|(name, file)| pyramid(name, &file).0)));
}
