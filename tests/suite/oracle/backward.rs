use longstride::{Divisor, Indices, Window};

use super::pools::{adaptive, divisors, fractional, index_forms, outputs, sliding};
use super::*;

const FLOAT: fn(&DType) -> bool = |dtype| dtype.is_float();

/// A pool of an input, and the layouts of the gradient and of the indices that its backward pass is given.
#[derive(Clone, Debug)]
struct Case {
    pool: Operation,
    /// The input, and the samples of a fractional pool.
    inputs: Vec<Operand>,
    grad: Arrangement,
    indices: Arrangement,
}

impl Case {
    fn forward(&self, device: &Device) -> Result<Vec<Tensor>, TestCaseError> {
        let inputs: Vec<Tensor> = self.inputs.iter().map(|input| input.upload(device)).collect();
        assume_valid(&self.pool, &inputs)?;
        Ok(self.pool.run(&inputs.iter().collect::<Vec<_>>())?)
    }

    fn backward(&self) -> Operation {
        self.pool.backward(&self.inputs[0].upload(&Device::cpu()).spec()).unwrap()
    }

    /// The inputs of the backward pass on `device`, given the outputs of the pool on any device.
    fn saved(&self, device: &Device, outputs: &[Tensor]) -> Vec<Tensor> {
        let Operand { dtype, seed, special, values, .. } = self.inputs[0];
        let operand = |name: &&str| match *name {
            "grad" => {
                Operand { values, ..Operand::new(dtype, outputs[0].shape(), &self.grad, !seed, special) }.upload(device)
            }
            "indices" => rearranged(device, &outputs[1], &self.indices),
            _ => self.inputs.last().unwrap().upload(device),
        };
        self.backward().inputs().iter().map(operand).collect()
    }

    fn check(&self, setup: Setup, into: Option<&Arrangement>) -> TestCaseResult {
        let (setup, outputs) = (setup.able_to_add(self.inputs[0].dtype), self.forward(&Device::cpu())?);
        let nearness = match self.inputs[0].values {
            Values::Ordinary => Match::Rounded { scale: 8.0 * Operand::LARGEST },
            // A power magnifies the error of a logarithm of up to the whole range.
            _ => Match::Ranged { roundings: 1024.0, scale: 0.0 },
        };
        check_uploads(&setup, &self.backward(), |device| self.saved(device, &outputs), into, nearness)
    }
}

fn rearranged(device: &Device, tensor: &Tensor, arrangement: &Arrangement) -> Tensor {
    let (cpu, dtype) = (Device::cpu(), tensor.dtype());
    let operand = Operand::new(dtype, tensor.shape(), arrangement, 0, false);
    let (storage, view) = operand.upload_with_storage(&cpu);
    view.copy_from(&Tensor::from_bytes(&cpu, dtype, tensor.shape(), &tensor.to_bytes().unwrap()).unwrap()).unwrap();
    let storage = Tensor::from_bytes(device, dtype, storage.shape(), &storage.to_bytes().unwrap()).unwrap();
    storage.as_strided(&operand.shape, &operand.strides, operand.offset).unwrap()
}

fn cases(pools: impl Strategy<Value = (Operation, Vec<Operand>)> + 'static) -> BoxedStrategy<Case> {
    let parts = (pools.boxed(), Arrangement::for_inputs().boxed(), Arrangement::for_outputs().boxed());
    parts.prop_map(|((pool, inputs), grad, indices)| Case { pool, inputs, grad, indices }).boxed()
}

fn max_pools() -> impl Strategy<Value = Case> {
    let forms = || prop_oneof![3 => index_forms(), 1 => Just(Indices::U32)].prop_map(Some);
    cases(prop_oneof![
        3 => (sliding(FLOAT), forms()).prop_map(|((x, window), form)| (Operation::max_pool(&window, form), vec![x])),
        1 => (adaptive(FLOAT), forms()).prop_map(|((x, size), form)| (Operation::adaptive_max_pool(&size, form), vec![x])),
        1 => (fractional(FLOAT), forms()).prop_map(|((x, samples, kernel, size), form)| {
            (Operation::fractional_max_pool(&kernel, &size, form), vec![x, samples])
        }),
    ])
}

fn average_pools() -> impl Strategy<Value = Case> {
    cases(prop_oneof![
        2 => (sliding(FLOAT), divisors()).prop_map(|((x, window), divisor)| (Operation::avg_pool(&window, divisor), vec![x])),
        1 => adaptive(FLOAT).prop_map(|(x, size)| (Operation::adaptive_avg_pool(&size), vec![x])),
    ])
}

fn lp_pools() -> impl Strategy<Value = Case> {
    let powers = prop::sample::select(vec![1.0, 1.5, 2.0, 3.0, f64::INFINITY]);
    cases((sliding(FLOAT), powers).prop_map(|((x, window), p)| (Operation::lp_pool(&window, p), vec![x])))
}

fn on_cpu<T: longstride::Element>(tensor: &Tensor, dtype: DType) -> Vec<T> {
    let copy = Tensor::from_bytes(&Device::cpu(), tensor.dtype(), tensor.shape(), &tensor.to_bytes().unwrap());
    copy.unwrap().cast(dtype).unwrap().to_vec().unwrap()
}

/// The sum of the products of two tensors' elements, and that of their magnitudes.
fn dot(a: &Tensor, b: &Tensor) -> (f64, f64) {
    let products = on_cpu::<f64>(a, DType::F64).into_iter().zip(on_cpu::<f64>(b, DType::F64)).map(|(a, b)| a * b);
    products.fold((0.0, 0.0), |(sum, size), product| (sum + product, size + product.abs()))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn max_pool_gradients_match(mut setup in setups(), case in max_pools(), into in outputs(), by_index in prop::bool::weighted(0.2)) {
        if by_index {
            setup.tuning.by_index_readers = 0;
        }
        case.check(setup, into.as_ref())?;
    }

    #[test]
    fn average_pool_gradients_match(setup in setups(), case in average_pools(), into in outputs()) {
        case.check(setup, into.as_ref())?;
    }

    #[test]
    fn lp_pool_gradients_match(setup in setups(), case in lp_pools(), into in outputs()) {
        case.check(setup, into.as_ref())?;
    }

    #[test]
    fn gradients_of_wide_values_match(setup in setups(), mut case in prop_oneof![1 => average_pools(), 3 => lp_pools()]) {
        let input = &mut case.inputs[0];
        input.dtype = if input.dtype.size() == 2 { DType::BF16 } else { DType::F32 };
        (input.values, input.special) = (Values::Wide, false);
        case.check(setup, None)?;
    }

    /// Every pool scales with its input, so `<pool(x), grad> = <x, backward(grad)>`. The reference plays no part.
    #[test]
    fn backward_is_the_adjoint_of_forward(setup in setups(), mut case in prop_oneof![max_pools(), average_pools(), lp_pools()]) {
        (case.inputs[0].dtype, case.inputs[0].special) = (DType::F32, false);
        let device = setup.device();
        let outputs = case.forward(&device)?;
        let saved = case.saved(&device, &outputs);
        let gradient = case.backward().run(&saved.iter().collect::<Vec<_>>()).unwrap().remove(0);
        let (forward, size) = dot(&outputs[0], &saved[0]);
        let (backward, other_size) = dot(&case.inputs[0].upload(&device), &gradient);
        prop_assert!((forward - backward).abs() <= 1e-5 * (size + other_size), "{forward} is not {backward}");
    }

    #[test]
    fn the_first_bad_index_is_reported_and_nothing_is_written(
        setup in setups(),
        case in max_pools(),
        faults in prop::collection::vec((any::<usize>(), prop::sample::select(vec![-9, -1, 1, 2, 40, 1 << 31, 1 << 32])), 1..6),
        into in prop::option::of(Arrangement::for_outputs()),
    ) {
        let (cpu, input) = (Device::cpu(), &case.inputs[0]);
        let mut outputs = case.forward(&cpu)?;
        let mut indices: Vec<i64> = on_cpu(&outputs[1], DType::I64);
        let count = indices.len();
        faults.iter().for_each(|&(at, error)| indices[at % count] += error);
        outputs[1] = Tensor::from_slice(&cpu, outputs[1].shape(), &indices).unwrap().cast(outputs[1].dtype()).unwrap();
        let expected = case.backward().run(&case.saved(&cpu, &outputs).iter().collect::<Vec<_>>()).err();
        prop_assume!(expected.is_some() && (input.dtype != DType::F64 || has_f64()));

        let device = setup.able_to_add(input.dtype).device();
        let saved = case.saved(&device, &outputs);
        let saved: Vec<&Tensor> = saved.iter().collect();
        if let Some(arrangement) = into {
            let (storage, view) = Operand::new(input.dtype, &input.shape, &arrangement, 7, false).upload_with_storage(&device);
            let before = storage.to_bytes().unwrap();
            case.backward().run_into(&saved, &[&view]).unwrap();
            prop_assert_eq!(storage.to_bytes().err(), expected);
            prop_assert!(storage.to_bytes().unwrap() == before);
        } else {
            let gradient = case.backward().run(&saved).unwrap().remove(0);
            prop_assert_eq!([gradient.to_bytes().err(), gradient.to_bytes().err()], [expected.clone(), expected]);
        }
    }
}

#[test]
fn extreme_windows_match() {
    const HUGE: u64 = 1 << 40;
    let sliding = [
        // Every input is read by more windows than are added in sequence.
        (Window::new([700]).stride([1]).padding([699]), vec![2, 5]),
        (Window::new([HUGE]).stride([HUGE / 4]).padding([HUGE - 3]), vec![3, 7]),
        (Window::new([3, 2]).stride([1, HUGE]).dilation([HUGE, 3]).padding([HUGE, 0]), vec![6, 9]),
        // A box lies between the taps of a window.
        (Window::new([3]).stride([2]).dilation([5001]), vec![20_000]),
        (Window::new([90, 90]).stride([7, 11]), vec![100, 110]),
        // The reference shares its work between windows, in one block and in several.
        (Window::new([17, 18]).stride([1, 1]).padding([9, 3]), vec![2, 40, 41]),
        (Window::new([400]).stride([2]).dilation([3]).padding([100]), vec![20_000]),
    ];
    let pools = sliding.into_iter().flat_map(|(window, shape)| {
        let max = |form| Operation::max_pool(&window, Some(form));
        let average = Operation::avg_pool(&window, Divisor::TapsInInput);
        [max(Indices::I64), max(Indices::Compact), average, Operation::lp_pool(&window, 2.0)]
            .map(|pool| (pool, shape.clone()))
    });
    let adaptive = [
        (Operation::adaptive_avg_pool(&[150, 140]), vec![2, 3]),
        (Operation::adaptive_max_pool(&[70_001], Some(Indices::Compact)), vec![100_003]),
    ];
    for (number, (pool, shape)) in pools.chain(adaptive).enumerate() {
        let input = Operand::new(DType::F32, &shape, &Arrangement::default(), 1, false);
        let case = Case { pool, inputs: vec![input], grad: Arrangement::default(), indices: Arrangement::default() };
        let chunk_bytes = (number % 3 == 1).then_some(4096);
        let options = DeviceOptions { chunk_bytes, ..Default::default() };
        case.check(Setup { options, tuning: Tuning::default() }, None)
            .unwrap_or_else(|error| panic!("{case:?}: {error}"));
    }
}

fn favouring(strategy: longstride::Strategy) -> Tuning {
    Tuning { specialize_from: 0, grad_windows: 8, force: vec![strategy], ..Tuning::default() }
}

#[test]
fn each_kernel_runs_in_each_mode() {
    let plain = DeviceOptions::default();
    let modes = [
        (plain.clone(), false),
        (DeviceOptions { portable: true, ..plain.clone() }, false),
        (DeviceOptions { wide: true, ..plain.clone() }, true),
        (DeviceOptions { chunk_bytes: Some(256), ..plain }, true),
    ];
    let window = Window::new([3, 2]).stride([2, 2]).padding([1, 0]);
    let max = Operation::max_pool(&window, Some(Indices::I64));
    let average = Operation::avg_pool(&window, Divisor::TapsInPaddedInput);
    // The favoured traversal, the pool, and the words of the labels that its plan must have.
    let routes = [
        (GradGather, &max, &["grad gather", "window check"][..]),
        (GradGather, &average, &["grad gather"]),
        (GradScatter, &max, &["grad scatter", "window check"]),
        (GradScatter, &average, &["grad scatter"]),
    ];
    for (favoured, pool, labels) in routes {
        let inputs = vec![Operand::new(DType::F16, &[3, 9, 11], &Arrangement::default(), 1, false)];
        let case = Case { pool: pool.clone(), inputs, grad: Arrangement::default(), indices: Arrangement::default() };
        let outputs = case.forward(&Device::cpu()).unwrap();
        for (options, wide) in modes.clone() {
            let setup = Setup { options, tuning: favouring(favoured) };
            let saved = case.saved(&setup.device(), &outputs);
            let (_, plan) = explain(|| case.backward().run(&saved.iter().collect::<Vec<_>>()).unwrap());
            for label in labels {
                let words = format!("{label} {}wide", if wide { "" } else { "-" });
                assert!(kernels_with(&plan, &words) > 0, "no {words} in\n{plan}");
            }
            case.check(setup, None).unwrap();
        }
    }
}

#[test]
fn global_averages_match_on_odd_and_even_planes() {
    let pool = Operation::adaptive_avg_pool(&[1, 1]);
    for (dtype, side) in [(DType::F16, 7), (DType::F32, 5), (DType::BF16, 8)] {
        for layout in [Arrangement::default(), Arrangement::channels_last()] {
            let inputs = vec![Operand::new(dtype, &[3, 10, side, side], &layout, 1, false)];
            let case = Case { pool: pool.clone(), inputs, grad: layout.clone(), indices: layout };
            case.check(Setup { options: DeviceOptions::default(), tuning: favouring(GradGather) }, None).unwrap();
        }
    }
}

#[test]
fn full_boxes_match_in_the_largest_workgroups() {
    let pool = Operation::max_pool(&Window::new([3, 3]).stride([1, 1]).padding([1, 1]), Some(Indices::I32));
    let inputs = vec![Operand::new(DType::BF16, &[2, 67, 90], &Arrangement::default(), 1, false)];
    let case = Case { pool, inputs, grad: Arrangement::default(), indices: Arrangement::default() };
    case.check(Setup { options: DeviceOptions::default(), tuning: favouring(GradScatter) }, None).unwrap();
}

#[test]
fn gradients_summed_by_index_keep_every_bit_of_a_lone_term_and_each_special_value() {
    let setup =
        Setup { options: DeviceOptions::default(), tuning: Tuning { by_index_readers: 0, ..favouring(ScatterShared) } };
    let (tiny, inf) = (f32::MIN_POSITIVE * 1.2345678, f32::INFINITY);
    // Each row is the gradients of three windows that all name the input in the middle, and then their sum.
    let rows = [
        [0.0, tiny, 0.0, tiny],
        [f32::MAX, 0.0, 0.0, f32::MAX],
        [16_777_216.0, 1.0, -16_777_216.0, 1.0],
        [-1.9999999, -1.9999999, 1.9999999, -1.9999999],
        [3e38, 3e38, 0.0, inf],
        [1.0, -inf, 2.0, -inf],
        [inf, 1.0, -inf, f32::NAN],
        [inf, f32::NAN, 1.0, f32::NAN],
    ];
    let (device, count) = (setup.device(), rows.len() as u64);
    let grad = Tensor::from_slice(&device, &[count, 4], rows.as_flattened()).unwrap().slice(1, ..3, 1).unwrap();
    let input = Tensor::from_slice(&device, &[5], &[0f32, 0.0, 1.0, 0.0, 0.0]).unwrap().broadcast(&[count, 5]).unwrap();
    let pool = Operation::max_pool(&Window::new([3]).stride([1]), Some(Indices::I64));
    let indices = pool.run(&[&input]).unwrap().remove(1);
    let (sums, plan) = explain(|| pool.backward(&input.spec()).unwrap().run(&[&grad, &indices]).unwrap().remove(0));
    assert!(kernels_with(&plan, "Shared") > 0, "{plan}");
    let expected = Tensor::from_slice(&Device::cpu(), &[count, 1], &rows.map(|row| row[3])).unwrap();
    assert_eq!(first_difference(&sums.slice(1, 2..3, 1).unwrap(), &expected, Match::Exact), None);
}
