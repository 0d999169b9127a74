//! Gives candle ResNet's max pool, which it can neither pad nor differentiate, and checks it against plain loops.

mod glue;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor, Var};
use longstride::Window;

use glue::Longstride;

const BATCH: usize = 2;
const CHANNELS: usize = 8;
const HEIGHT: usize = 37;
const WIDTH: usize = 50;

fn main() -> Result<()> {
    let device = Device::new_cuda_with_stream(0)?;
    let longstride = Longstride::new(&device)?;
    let window = Window::new([3, 3]).stride([2, 2]).padding([1, 1]);

    // Negative, so that padding with zeros would show, and with ties. Every type holds these and their sums exactly.
    let x = numbers([BATCH, CHANNELS, HEIGHT, WIDTH], &device)?.neg()?;
    let weights = numbers([BATCH, CHANNELS, HEIGHT.div_ceil(2), WIDTH.div_ceil(2)], &device)?;
    let (expected_y, expected_dx) = pool_by_loops(&to_host(&x)?, &to_host(&weights)?);

    for dtype in [DType::F32, DType::F16, DType::BF16] {
        for (layout, store, view) in
            [("contiguous", [0, 1, 2, 3], [0, 1, 2, 3]), ("channels-last", [0, 2, 3, 1], [0, 3, 1, 2])]
        {
            let stored = Var::from_tensor(&x.to_dtype(dtype)?.permute(store)?.contiguous()?)?;
            let y = longstride.max_pool(&stored.permute(view)?, &window)?;
            let grads = (&y * weights.to_dtype(dtype)?)?.sum_all()?.backward()?;
            let dx = grads.get(&stored).context("the input has no gradient")?.permute(view)?;
            ensure!(to_host(&y)? == expected_y, "{dtype:?}, {layout}: the outputs differ");
            ensure!(to_host(&dx)? == expected_dx, "{dtype:?}, {layout}: the gradients differ");
            println!("{dtype:?}, {layout}: output {:?} and gradient {:?} match", y.dims(), dx.dims());
        }
    }

    let error = longstride.max_pool(&x, &window.stride([2, 0])).err().context("a stride of 0 was accepted")?;
    println!("a bad window: {error}");
    Ok(())
}

/// Scattered whole numbers from 1 to 31.
fn numbers(shape: [usize; 4], device: &Device) -> Result<Tensor> {
    let values = (0..shape.iter().product()).map(|i: usize| (1 + i * i % 1009 % 31) as f32);
    Ok(Tensor::from_vec(values.collect(), &shape, device)?)
}

fn to_host(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?)
}

/// The pool of `x`, and the gradient of `x` when that of the output is `dy`.
fn pool_by_loops(x: &[f32], dy: &[f32]) -> (Vec<f32>, Vec<f32>) {
    let around = |centre: usize, len: usize| centre.saturating_sub(1)..len.min(centre + 2);
    let (mut y, mut dx) = (Vec::new(), vec![0.0; x.len()]);
    for plane in (0..x.len()).step_by(HEIGHT * WIDTH) {
        for row in (0..HEIGHT).step_by(2) {
            for column in (0..WIDTH).step_by(2) {
                let taps = around(row, HEIGHT).flat_map(|r| around(column, WIDTH).map(move |c| plane + r * WIDTH + c));
                let first_largest = taps.reduce(|best, tap| if x[tap] > x[best] { tap } else { best }).unwrap();
                dx[first_largest] += dy[y.len()];
                y.push(x[first_largest]);
            }
        }
    }
    (y, dx)
}
