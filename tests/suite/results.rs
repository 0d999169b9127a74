//! Small results of every kind of operation, on the CPU device.

use half::{bf16, f16};
use insta::assert_snapshot;
use longstride::{
    Combine, DType, Device, Dims, Divisor, IndexDim, Indices, Operation, Result, Tensor, TensorSpec, Window,
};
use num_complex::Complex;

fn show(tensor: &Tensor) -> Result<String> {
    Ok(format!("{} {:?} {:?}", tensor.dtype(), tensor.shape(), tensor.cast(DType::F32)?.to_vec::<f32>()?))
}

/// One line per named operation, with all its outputs.
fn table<const N: usize>(inputs: &[&Tensor], operations: [(&str, Operation); N]) -> Result<String> {
    let line = |(name, operation): (&str, Operation)| {
        let outputs: Vec<String> = operation.run(inputs)?.iter().map(show).collect::<Result<_>>()?;
        Ok(format!("{name}: {}\n", outputs.join(", ")))
    };
    operations.into_iter().map(line).collect()
}

fn image(device: &Device) -> Result<Tensor> {
    Tensor::from_slice(device, &[3, 4], &[1f32, -7., 3., 3., 5., 0., -2., 8., -4., 6., 2., 8.])
}

#[test]
fn pools() -> Result<()> {
    let (square, padded) = (Window::new([2, 2]), Window::new([2, 3]).stride([2, 2]).padding([1, 1]));
    let operations = [
        ("max", Operation::max_pool(&square, Some(Indices::I32))),
        ("max, ceil", Operation::max_pool(&square.clone().ceil_mode(true), None)),
        ("max, dilated", Operation::max_pool(&square.clone().stride([1, 1]).dilation([2, 2]), None)),
        ("max, compact", Operation::max_pool(&padded, Some(Indices::Compact))),
        ("max, same upper", Operation::max_pool(&square.clone().same_upper(), None)),
        ("max, same lower", Operation::max_pool(&square.clone().same_lower(), None)),
        ("average", Operation::avg_pool(&padded, Divisor::TapsInInput)),
        ("average, padding counts", Operation::avg_pool(&padded, Divisor::TapsInPaddedInput)),
        ("average, fixed", Operation::avg_pool(&square, Divisor::Fixed(-2))),
        ("lp", Operation::lp_pool(&square, 1.0)),
        ("adaptive max", Operation::adaptive_max_pool(&[2, 3], Some(Indices::U32))),
        ("adaptive average", Operation::adaptive_avg_pool(&[1, 2])),
    ];
    assert_snapshot!(table(&[&image(&Device::cpu())?], operations)?);
    Ok(())
}

#[test]
fn reductions() -> Result<()> {
    let operations = [
        ("sum", Operation::sum(..)),
        ("sum as i8", Operation::sum(Dims::from(-1).keepdim(true).dtype(DType::I8))),
        ("mean", Operation::mean(1)),
        ("prod", Operation::prod(0)),
        ("aminmax", Operation::aminmax(0)),
        ("max", Operation::max(1)),
        ("argmin", Operation::argmin(Dims::ALL.dtype(DType::U32))),
        ("var_mean", Operation::var_mean(1, 0.0)),
        ("norm", Operation::norm(1, f64::INFINITY)),
        ("logsumexp", Operation::logsumexp(Dims::ALL.dtype(DType::F16))),
        ("all", Operation::all(1)),
        ("count_nonzero", Operation::count_nonzero([0, 1])),
    ];
    assert_snapshot!(table(&[&image(&Device::cpu())?], operations)?);
    Ok(())
}

#[test]
fn writes_by_index() -> Result<()> {
    let device = Device::cpu();
    let dim = IndexDim::from(0).wrap(true).ignore(-100);
    let index = Tensor::from_slice(&device, &[4], &[1, -100, -1, 1])?;
    let source = Tensor::from_slice(&device, &[4], &[-8, 50, 7, 2])?;
    let after = |operation: Operation| {
        let destination = Tensor::from_slice(&device, &[3], &[1, 2, 3])?;
        operation.run(&[&destination, &index, &source][..operation.inputs().len()])?;
        destination.to_vec::<i32>()
    };
    assert_eq!(after(Operation::index_fill(dim, 9))?, [1, 9, 9]);
    assert_eq!(after(Operation::index_copy(dim))?, [1, 2, 7]);
    assert_eq!(after(Operation::index_add(dim, -2))?, [1, 14, -11]);
    assert_eq!(after(Operation::scatter_add(dim))?, [1, -4, 10]);
    assert_eq!(after(Operation::index_reduce(dim, Combine::Mean, true))?, [1, -2, 5]);
    assert_eq!(after(Operation::scatter_reduce(dim, Combine::Amin, false))?, [1, -8, 7]);
    Ok(())
}

#[test]
fn unpooling_clears_a_strided_output() -> Result<()> {
    let device = Device::cpu();
    let values = Tensor::from_slice(&device, &[1, 2], &[7u8, 8])?;
    let indices = Tensor::from_slice(&device, &[1, 2], &[1u32, 2])?;
    let canvas = Tensor::from_slice(&device, &[2, 3], &[9u8; 6])?;
    Operation::max_unpool(&[2, 2]).run_into(&[&values, &indices], &[&canvas.slice(1, 1.., 1)?])?;
    assert_eq!(canvas.to_vec::<u8>()?, [9, 0, 7, 9, 8, 0]);
    Ok(())
}

#[test]
fn every_form_of_indices_gives_the_same_gradient() -> Result<()> {
    let device = Device::cpu();
    let (x, samples) = (image(&device)?, Tensor::from_slice(&device, &[2], &[0.7f32, 0.2])?);
    let window = Window::new([2, 3]).stride([1, 2]).dilation([2, 1]).padding([1, 1]);
    let gradients = |indices| -> Result<Vec<Vec<f32>>> {
        let pools = [
            Operation::max_pool(&window, Some(indices)),
            Operation::adaptive_max_pool(&[2, 3], Some(indices)),
            Operation::fractional_max_pool(&[2, 2], &[2, 2], Some(indices)),
        ];
        let gradient = |pool: &Operation| {
            let count = pool.inputs().len();
            let saved = pool.run(&[&x, &samples][..count])?;
            pool.backward(&x.spec())?.run(&[&saved[0], &saved[1], &samples][..=count])?[0].to_vec()
        };
        pools.iter().map(gradient).collect()
    };
    assert_eq!(gradients(Indices::I64)?[2], [0., 0., 0., 0., 5., 0., 0., 16., 0., 6., 0., 0.]);
    for indices in [Indices::I32, Indices::U32, Indices::Compact] {
        assert_eq!(gradients(indices)?, gradients(Indices::I64)?);
    }
    Ok(())
}

#[test]
fn ties_share_the_gradient_of_an_infinite_norm() -> Result<()> {
    let device = Device::cpu();
    let (x, grad) = (Tensor::from_slice(&device, &[3], &[-4f32, 1., 4.])?, Tensor::from_slice(&device, &[1], &[6f32])?);
    assert_eq!(grad.lp_pool_backward(&x, &Window::new([3]), f64::INFINITY)?.to_vec::<f32>()?, [-3., 0., 3.]);
    Ok(())
}

#[test]
fn zeros_are_ordered_only_without_indices() -> Result<()> {
    let x = Tensor::from_slice(&Device::cpu(), &[2], &[-0f32, 0.])?;
    assert_eq!(show(&x.amax(0)?)?, "f32 [] [0.0]");
    assert_eq!(show(&x.flip(&[0])?.amin(0)?)?, "f32 [] [-0.0]");
    assert_eq!(show(&x.max_pool(&Window::new([2]))?)?, "f32 [1] [0.0]");
    assert_eq!(show(&x.max(0)?.0)?, "f32 [] [-0.0]");
    Ok(())
}

#[test]
fn casts_round_once() -> Result<()> {
    let device = Device::cpu();
    let just_past_a_tie = Tensor::from_slice(&device, &[], &[1.0 + 2f64.powi(-11) + 2f64.powi(-40)])?;
    assert_eq!(just_past_a_tie.cast(DType::F16)?.to_vec::<f16>()?, [f16::ONE + f16::EPSILON]);
    let just_past_a_tie = Tensor::from_slice(&device, &[], &[(1i64 << 62) + (1 << 54) + 1])?;
    assert_eq!(just_past_a_tie.cast(DType::BF16)?.to_vec::<bf16>()?, [bf16::from_f32(2f32.powi(62) + 2f32.powi(55))]);
    let floats = Tensor::from_slice(&device, &[4], &[f32::NAN, -1.9, 257.5, f32::INFINITY])?;
    assert_eq!(floats.cast(DType::U8)?.to_vec::<u8>()?, [0, 255, 1, 255]);
    let imaginary = Tensor::from_slice(&device, &[], &[Complex::new(0f32, 2.)])?;
    assert_eq!(imaginary.cast(DType::Bool)?.to_vec::<bool>()?, [true]);
    Ok(())
}

#[test]
fn work_follows_the_taps_in_the_input() -> Result<()> {
    let x = Tensor::from_slice(&Device::cpu(), &[3], &[1f32, 2., 6.])?;
    let huge = Window::new([(1 << 62) + 1]).stride([1]).padding([1 << 61]);
    let y = x.avg_pool(&huge, Divisor::TapsInInput)?;
    assert_eq!(y.to_vec::<f32>()?, [3.; 3]);
    assert_eq!(y.avg_pool_backward(&x.spec(), &huge, Divisor::TapsInInput)?.to_vec::<f32>()?, [3.; 3]);
    let sparse = Window::new([3]).stride([1]).dilation([1 << 61]).padding([1 << 61]);
    assert_eq!(x.max_pool(&sparse)?.to_vec::<f32>()?, [1., 2., 6.]);
    Ok(())
}

#[test]
fn outputs_keep_the_memory_order() -> Result<()> {
    let channels_last = TensorSpec::new(DType::F16, &[70, 64, 512, 960])?.with_strides(&[31457280, 1, 61440, 64])?;
    let pool = Operation::max_pool(&Window::new([3, 3]).stride([2, 2]).padding([1, 1]), None);
    assert_eq!(pool.outputs(&[&channels_last])?[0].strides(), [7864320, 1, 30720, 64]);
    assert_eq!(Operation::sum(2).outputs(&[&channels_last])?[0].strides(), [61440, 1, 64]);
    Ok(())
}
