//! Each method beside candle's own operations or plain loops, and each gradient beside finite differences.
//!
//! With the feature `cuda`, the tensors are on the first GPU.

use std::iter::zip;

use candle_core::{D, DType, Device, Module, Result, Tensor, Var};
use longstride_candle::{Divisor, LogitsProcessor, LongstrideExt, LossOptions, LossReduction, Sampling, Window};
use rand::rngs::StdRng;
use rand::{SeedableRng, seq::SliceRandom};

fn device() -> Device {
    thread_local!(static DEVICE: Device = if cfg!(feature = "cuda") { Device::new_cuda(0).unwrap() } else { Device::Cpu });
    DEVICE.with(Device::clone)
}

/// `f64` numbers between -2 and 2, of which none repeats.
fn numbers(shape: &[usize]) -> Tensor {
    let len: usize = shape.iter().product();
    let mut values = Vec::from_iter((0..len).map(|at| (at as f64 + 0.37) / len as f64 * 4.0 - 2.0));
    values.shuffle(&mut StdRng::seed_from_u64(len as u64));
    Tensor::from_vec(values, shape, &device()).unwrap()
}

fn host(tensor: &Tensor) -> Vec<f64> {
    tensor.to_dtype(DType::F64).unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

#[track_caller]
fn assert_close(ours: &Tensor, theirs: &Tensor, tolerance: f64) {
    assert_eq!((ours.dims(), ours.dtype()), (theirs.dims(), theirs.dtype()));
    zip(host(ours), host(theirs)).for_each(|(a, b)| assert!((a - b).abs() <= tolerance, "{a} is not {b}"));
}

/// Checks the gradient of each of `inputs` under unequal weights.
#[track_caller]
fn assert_gradients(inputs: &[Tensor], layer: impl Fn(&[Tensor]) -> Result<Tensor>) {
    const STEP: f64 = 1e-6;
    let loss = |inputs: &[Tensor]| layer(inputs).and_then(|y| (numbers(y.dims()) * &y)?.sum_all()).unwrap();
    let variables = Vec::from_iter(inputs.iter().map(|input| Var::from_tensor(input).unwrap().into_inner()));
    let grads = loss(&variables).backward().unwrap();
    for (which, variable) in variables.iter().enumerate() {
        for (at, gradient) in host(grads.get(variable).unwrap()).into_iter().enumerate() {
            let [above, below] = [STEP, -STEP].map(|step| {
                let (mut moved, mut values) = (inputs.to_vec(), host(variable));
                values[at] += step;
                moved[which] = Tensor::from_vec(values, variable.dims(), &device()).unwrap();
                host(&loss(&moved))[0]
            });
            let expected = (above - below) / (2.0 * STEP);
            assert!((gradient - expected).abs() < 1e-5, "input {which} at {at}: {gradient} is not {expected}");
        }
    }
}

#[test]
fn pools_match_candles_on_a_view() -> Result<()> {
    let x = numbers(&[3, 6, 8, 2]).narrow(0, 1, 2)?.permute((0, 3, 1, 2))?;
    let window = Window::new([3, 2]).stride([1, 2]);
    assert_close(&x.max_pool(&window)?, &x.max_pool2d_with_stride((3, 2), (1, 2))?, 0.0);
    assert_close(&x.avg_pool(&window, Divisor::TapsInInput)?, &x.avg_pool2d_with_stride((3, 2), (1, 2))?, 1e-12);
    assert_close(&x.adaptive_max_pool(&[3, 2])?, &x.max_pool2d((2, 4))?, 0.0);
    assert_close(&x.adaptive_avg_pool(&[1, 1])?, &x.mean_keepdim((2, 3))?, 1e-12);
    Ok(())
}

#[test]
fn padded_and_overlapping_pools_have_gradients() {
    let (x, window) = ([numbers(&[1, 2, 5, 6])], Window::new([3, 3]).stride([2, 2]).padding([1, 1]));
    assert_gradients(&x, |x| x[0].transpose(2, 3)?.max_pool(&window));
    assert_gradients(&x, |x| x[0].avg_pool(&window, Divisor::TapsInPaddedInput));
    assert_gradients(&x, |x| x[0].adaptive_max_pool(&[3, 4]));
    assert_gradients(&x, |x| x[0].adaptive_avg_pool(&[3, 4]));
}

#[test]
fn softmaxes_norms_and_the_loss_match_candles() -> Result<()> {
    let single = |shape: &[usize]| numbers(shape).to_dtype(DType::F32);
    let (x, weight, bias) = (single(&[3, 4, 4])?, single(&[4])?, (single(&[4])? + 1.0)?);
    assert_close(&x.softmax(1)?, &candle_nn::ops::softmax(&x, 1)?, 1e-6);
    assert_close(&x.log_softmax(D::Minus1)?, &candle_nn::ops::log_softmax(&x, 2)?, 1e-6);
    assert_close(
        &x.layer_norm(&weight, Some(&bias), 0.1)?,
        &candle_nn::ops::layer_norm(&x, &weight, &bias, 0.1)?,
        1e-5,
    );
    assert_close(&x.rms_norm(&weight, 0.1)?, &candle_nn::ops::rms_norm(&x, &weight, 0.1)?, 1e-5);
    let group = candle_nn::GroupNorm::new(weight.clone(), bias.clone(), 4, 2, 0.1)?;
    assert_close(&x.group_norm(2, Some(&weight), Some(&bias), 0.1)?, &group.forward(&x)?, 1e-5);

    let (y, mean, variance) = x.batch_norm(None, None, 0.1)?;
    let centred = x.broadcast_sub(&x.mean_keepdim((0, 2))?)?;
    assert_close(&mean, &x.mean((0, 2))?, 1e-6);
    assert_close(&variance, &centred.sqr()?.mean((0, 2))?, 1e-6);
    assert_close(&y, &centred.broadcast_div(&(variance + 0.1)?.sqrt()?.reshape((1, 4, 1))?)?, 1e-5);

    let (logits, labels) = (single(&[3, 5])?, Tensor::new(&[4u32, 0, 2], &device())?);
    assert_close(&logits.cross_entropy(&labels)?, &candle_nn::loss::cross_entropy(&logits, &labels)?, 1e-6);
    Ok(())
}

#[test]
fn softmaxes_norms_and_the_loss_have_gradients() -> Result<()> {
    let all = [numbers(&[2, 4, 4]), numbers(&[4]), (numbers(&[4]) + 1.0)?];
    assert_gradients(&all[..1], |x| x[0].softmax(1));
    assert_gradients(&all[..1], |x| x[0].log_softmax(2));
    assert_gradients(&all, |x| x[0].layer_norm(&x[1], Some(&x[2]), 0.1));
    assert_gradients(&all[..2], |x| x[0].rms_norm(&x[1], 0.1));
    assert_gradients(&all[..2], |x| x[0].group_norm(2, None, Some(&x[1]), 0.1));
    assert_gradients(&all, |x| Ok(x[0].batch_norm(Some(&x[1]), Some(&x[2]), 0.1)?.0));
    assert_gradients(&all[1..2], |x| all[0].rms_norm(&x[0], 0.1));

    let (labels, weights) = (Tensor::new(&[3i64, -100, 0], &device())?, numbers(&[4]).abs()?);
    for reduction in [LossReduction::Mean, LossReduction::None] {
        let options = LossOptions::from(reduction).ignore(-100).smoothing(0.1);
        assert_gradients(&[numbers(&[3, 4])], |x| x[0].cross_entropy_with(&labels, Some(&weights), options));
    }
    Ok(())
}

#[test]
fn scans_and_sorts_give_known_values() -> Result<()> {
    let x = Tensor::new(&[2f32, -1., 3., 3., 0.5], &device())?;
    let both = |(values, indices): (Tensor, Tensor)| (host(&values), indices.to_vec1::<u32>().unwrap());
    assert_eq!(host(&x.running_sum(0)?), [2., 1., 4., 7., 7.5]);
    assert_eq!(host(&x.running_product(0)?), [2., -2., -6., -18., -9.]);
    assert_close(&x.running_log_sum_exp(0)?, &x.exp()?.running_sum(0)?.log()?, 1e-6);
    assert_eq!(both(x.running_max(0)?), (vec![2., 2., 3., 3., 3.], vec![0, 0, 2, 3, 3]));
    assert_eq!(both(x.running_min(0)?), (vec![2., -1., -1., -1., -1.], vec![0, 1, 1, 1, 1]));
    assert_eq!(both(x.topk(3, 0)?), (vec![3., 3., 2.], vec![2, 3, 0]));
    assert_eq!(both(x.sort(0, false)?), (vec![-1., 0.5, 2., 3., 3.], vec![1, 4, 0, 2, 3]));
    assert_eq!(x.argsort(0, true)?.to_vec1::<u32>()?, [2, 3, 0, 4, 1]);
    assert_eq!(Tensor::ones(128_256, DType::U32, &device())?.running_sum(0)?.to_vec1::<u32>()?[128_255], 128_256);
    assert_eq!(x.narrow(0, 5, 0)?.running_sum(0)?.dims(), [0]);
    Ok(())
}

#[test]
fn scans_and_sorts_have_gradients() -> Result<()> {
    let x = [numbers(&[3, 7])];
    assert_gradients(&x, |x| x[0].running_sum(1));
    assert_gradients(&x, |x| x[0].running_product(1));
    assert_gradients(&x, |x| (&x[0] * 300.0)?.running_log_sum_exp(1)? / 300.0);
    assert_gradients(&x, |x| x[0].running_log_sum_exp(0));
    assert_gradients(&x, |x| Ok(x[0].running_max(1)?.0));
    assert_gradients(&x, |x| Ok(x[0].t()?.running_min(0)?.0));
    assert_gradients(&x, |x| Ok(x[0].topk(2, 1)?.0));
    assert_gradients(&x, |x| Ok(x[0].sort(0, true)?.0));
    let zeros = Tensor::new(&[[2f64, 0., 3., 0., 5.], [0., 2., 3., 4., 0.5]], &device())?;
    assert_gradients(&[zeros], |x| x[0].running_product(1));
    Ok(())
}

#[test]
fn sixteen_bit_types_keep_their_type_through_a_backward_pass() -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        let gradient = |dtype| -> Result<Tensor> {
            let x = Var::from_tensor(&numbers(&[2, 6]).to_dtype(dtype)?)?;
            let y =
                x.rms_norm(&numbers(&[6]).to_dtype(DType::F32)?, 0.1)?.running_product(1)?.running_log_sum_exp(1)?;
            Ok(y.sum_all()?.backward()?.get(&x).unwrap().clone())
        };
        let expected = gradient(DType::F32)?;
        let largest = host(&expected.abs()?.max_all()?)[0];
        assert_close(&gradient(dtype)?, &expected.to_dtype(dtype)?, 0.05 * largest);
    }
    Ok(())
}

#[test]
fn bad_input_is_named() -> Result<()> {
    let message = |result: Result<Tensor>| {
        result.and_then(|_| longstride_candle::synchronize(&device())).unwrap_err().to_string()
    };
    let x = numbers(&[2, 3]);
    let cases = [
        (
            x.cross_entropy(&Tensor::new(&[0u32, 3], &device())?),
            "index 3 at position 1 is outside the valid range 0..3",
        ),
        (x.rms_norm(&numbers(&[4]), 0.1), "weight has shape [4], but must have shape [3]"),
        (x.topk(4, 1).map(|it| it.0), "invalid k"),
        (x.softmax(2), "dimension index 2 out of range"),
        (Tensor::new(&[1i16], &device())?.running_sum(0), "the type is i16"),
    ];
    for (result, expected) in cases {
        let message = message(result);
        assert!(message.contains(expected), "{message}");
    }
    Ok(())
}

#[test]
fn the_sampler_draws_each_token_as_often_as_candles() -> Result<()> {
    use candle_transformers::generation as theirs;
    const DRAWS: usize = 1500;
    let logits = Tensor::new(&[0.2f32, 0.0, 0.35, 0.05, 0.25, 0.15], &device())?.log()?;
    macro_rules! both {
        ($($variant:tt)*) => { (Sampling::$($variant)*, theirs::Sampling::$($variant)*) };
    }
    let samplings = [
        both!(ArgMax),
        both!(All { temperature: 2.0 }),
        both!(TopK { k: 3, temperature: 0.5 }),
        both!(TopP { p: 0.7, temperature: 1.0 }),
        both!(TopKThenTopP { k: 4, p: 0.59, temperature: 1.0 }),
    ];
    for (sampling, same) in samplings {
        let (mut ours, mut candle) =
            (LogitsProcessor::from_sampling(1, sampling), theirs::LogitsProcessor::from_sampling(1, same));
        let mut counts = [[0f64; 2]; 6];
        for _ in 0..DRAWS {
            counts[ours.sample(&logits)? as usize][0] += 1.0;
            counts[candle.sample(&logits)? as usize][1] += 1.0;
        }
        // Four standard deviations of the difference, which leaves none for a token that one side never draws.
        let agree = |&[a, b]: &[f64; 2]| (a == 0.0) == (b == 0.0) && (a - b).abs() <= 4.0 * (a + b).sqrt();
        assert!(counts.iter().all(agree), "{ours:?} drew {counts:?}");
    }
    Ok(())
}

#[test]
fn the_sampler_refuses_what_has_no_distribution() -> Result<()> {
    let sample =
        |sampling, logits: &[f32]| LogitsProcessor::from_sampling(0, sampling).sample(&Tensor::new(logits, &device())?);
    let message = |sampling, logits| sample(sampling, logits).unwrap_err().to_string();
    assert!(message(Sampling::All { temperature: 1.0 }, &[0., f32::NAN]).contains("no softmax"));
    assert!(message(Sampling::TopK { k: 1, temperature: 1.0 }, &[f32::NEG_INFINITY; 2]).contains("no softmax"));
    assert!(message(Sampling::All { temperature: 0.0 }, &[0.]).contains("the temperature is 0"));
    assert!(message(Sampling::TopK { k: 0, temperature: 1.0 }, &[0.]).contains("k is 0"));
    assert_eq!(sample(Sampling::TopK { k: 9, temperature: 1.0 }, &[f32::NEG_INFINITY, 0.])?, 1);
    assert_eq!(LogitsProcessor::new(0, Some(0.0), None).sample(&Tensor::new(&[1f32, 3., 2.], &device())?)?, 1);
    Ok(())
}
