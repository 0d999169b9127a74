use longstride::{Dims, Expr};

use super::reductions::outputs;
use super::*;

/// Draws expressions that keep the type rules. Their steps are exact or correctly rounded, so devices must agree.
struct Builder {
    seed: u64,
    inputs: Vec<DType>,
}

impl Builder {
    fn below(&mut self, bound: usize) -> usize {
        self.seed = mix(self.seed.wrapping_add(1));
        self.seed as usize % bound
    }

    fn input(&mut self, dtype: DType) -> Expr {
        let number = self.below(self.inputs.len());
        Expr::input(number).cast(dtype)
    }

    fn operand(&mut self, dtype: DType, depth: u32) -> Expr {
        match self.below(4) {
            0 if dtype.is_float() => (self.below(16) as f64 / 4.0 - 2.0).into(),
            0 if dtype != DType::Bool => (self.below(100) as i64).into(),
            _ => self.of(dtype, depth),
        }
    }

    fn of(&mut self, dtype: DType, depth: u32) -> Expr {
        let Some(depth) = depth.checked_sub(1) else { return self.input(dtype) };
        let place = self.below(self.inputs.len());
        let (other, choice) = (self.inputs[place], self.below(10));
        if choice == 0 {
            return self.of(other, depth).cast(dtype);
        }
        let compares = dtype == DType::Bool && choice > 4;
        let taken = if compares { other.real() } else { dtype };
        let (a, b) = (self.of(taken, depth), self.operand(taken, depth));
        match (dtype, choice) {
            (_, 1) | (DType::C32 | DType::C64, _) => self.of(DType::Bool, 0).select(a, b),
            (DType::Bool, 2) => !a,
            (DType::Bool, 3) => a & b,
            (DType::Bool, 4) => a | b,
            (DType::Bool, _) => {
                [a.less(&b), a.less_equal(&b), a.greater(&b), a.equal(&b), a.not_equal(&b)][choice - 5].clone()
            }
            _ => [-&a, a.abs(), a.min(&b), a.max(&b), &a + &b, &a - &b, &a * &b, &a * &a + &b][choice - 2].clone(),
        }
    }
}

/// Tensors that broadcast to the shape of the first, and an expression over them of the first's type.
fn expressions(wanted: fn(&DType) -> bool, depth: u32) -> impl Strategy<Value = (Vec<Operand>, Expr)> {
    let further = prop::collection::vec((dtypes(wanted), Arrangement::for_inputs(), any::<u8>()), 0..=5);
    (operands(dtypes(wanted), shapes()), further, any::<u64>()).prop_map(move |(first, further, seed)| {
        let mut inputs = vec![first.clone()];
        for (number, (dtype, arrangement, repeats)) in (1..).zip(further) {
            let repeated = |dim: usize| repeats < 128 && repeats >> dim & 1 == 1;
            let shape = first.shape.iter().enumerate().map(|(dim, &len)| if repeated(dim) { 1 } else { len });
            let shape = Vec::from_iter(shape.skip_while(|&len| len == 1));
            inputs.push(Operand::new(dtype, &shape, &arrangement, seed ^ number, first.special));
        }
        let mut builder = Builder { seed, inputs: inputs.iter().map(|input| input.dtype).collect() };
        let last = Expr::input(inputs.len() - 1).cast(DType::Bool);
        (inputs, last.select(builder.of(first.dtype, depth), builder.of(first.dtype, 1)))
    })
}

fn able_for(setup: Setup, inputs: &[Operand]) -> Setup {
    inputs.iter().fold(setup, |setup, input| setup.able_to_add(input.dtype))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn maps_match(setup in setups(), (inputs, expression) in expressions(|_| true, 3), into in outputs()) {
        let operation = Operation::map(expression).unwrap();
        check(&able_for(setup, &inputs), &operation, &Vec::from_iter(&inputs), into.as_ref(), Match::Exact)?;
    }

    #[test]
    fn maps_in_place_match(setup in setups(), (inputs, expression) in expressions(|_| true, 1)) {
        prop_assume!(!inputs[0].strides.contains(&0));
        let operation = Operation::map(expression).unwrap();
        let run = |device: &Device| {
            let (storages, views): (Vec<_>, Vec<_>) = inputs.iter().map(|it| it.upload_with_storage(device)).unzip();
            operation.run_into(&Vec::from_iter(&views), &[&views[0]]).map(|()| storages[0].clone())
        };
        let (actual, plan) = explain(|| run(&able_for(setup.clone(), &inputs).device()));
        prop_assume!(!matches!(actual, Err(longstride::Error::MissingFeature { .. })) || has_f64());
        prop_assert_eq!(first_difference(&actual?, &run(&Device::cpu())?, Match::Exact), None, "{}", plan);
    }

    #[test]
    fn reductions_of_expressions_match(
        setup in setups(),
        (inputs, expression) in expressions(|dtype| !dtype.is_complex(), 1),
        mask in any::<u8>(),
        choice in 0..8usize,
        into in outputs(),
    ) {
        let mut dims = Vec::from_iter((0..inputs[0].shape.len() as isize).filter(|dim| mask >> dim & 1 == 1));
        dims.extend(dims.is_empty().then_some(-1));
        let dims = Dims::from(&dims[..]);
        let exact = [Operation::max, Operation::aminmax, Operation::count_nonzero].map(|make| make(dims.clone()));
        let rounded = [Operation::sum, Operation::nanmean, Operation::logsumexp].map(|make| make(dims.clone()));
        let more = [Operation::var_mean, Operation::norm].map(|make| make(dims.clone(), 2.0));
        let operation = [&exact[..], &rounded, &more].concat().swap_remove(choice).of(expression).unwrap();
        // Casts make the special values of integers huge, and sums of those can cancel.
        let integral = inputs.iter().any(|input| input.dtype.is_integral());
        let inputs = Vec::from_iter(inputs.into_iter().map(|it| Operand { special: it.special && (choice < 3 || !integral), ..it }));
        prop_assume!(choice < 3 || !integral || inputs.iter().all(|input| input.dtype != DType::U32));
        let nearness = if choice < 3 { Match::Exact } else { Match::Rounded { scale: Operand::LARGEST.powi(2) } };
        check(&able_for(setup, &inputs), &operation, &Vec::from_iter(&inputs), into.as_ref(), nearness)?;
    }
}

/// Special values, a fine grid near 0, and every magnitude.
fn arguments(dtype: DType) -> Vec<f64> {
    let top = f64::from(largest_exponent(dtype));
    let special = [0.0, 1.0, 2.0, 0.5, 63.0, 64.0, 65.0, f64::INFINITY, f64::NAN, top.exp2() * 1.9];
    let grid = (1..600).map(|step| f64::from(step) * 0.0113);
    let magnitudes = (-600..600).map(|step| (f64::from(step) / 600.0 * (top - 2.0)).exp2());
    special.into_iter().chain(grid).chain(magnitudes).flat_map(|value| [value, -value]).collect()
}

#[test]
fn functions_are_accurate_for_every_argument() {
    check_functions(&crate::support::DEFAULT, DType::F32);
    if has_f64() {
        check_functions(&crate::support::DEFAULT, DType::F64);
    }
}

/// `scripts/test-portability` also runs this under fast-math.
#[test]
fn so_are_their_portable_forms() {
    check_functions(&crate::support::PORTABLE, DType::F32);
}

fn check_functions(device: &Device, dtype: DType) {
    // Each has the roundings that the manual allows it, given its arguments.
    type Case = (&'static str, fn(Expr, Expr) -> Expr, fn(f64, f64) -> f64);
    let cases: [Case; 9] = [
        ("div", |a, b| a / b, |a, b| if a.abs().min((a / b).abs()) > 1e-20 { 2.0 } else { 5.0 }),
        ("sqrt", |a, _| a.sqrt(), |_, _| 6.0),
        ("rsqrt", |a, _| a.rsqrt(), |_, _| 10.0),
        ("exp", |a, _| a.exp(), |a, _| 8.0 + 4.0 * a.abs().min(750.0)),
        ("sigmoid", |a, _| a.sigmoid(), |a, _| 12.0 + 4.0 * a.abs().min(750.0)),
        ("log", |a, _| a.log(), |_, _| 8.0),
        ("tanh", |a, _| a.tanh(), |_, _| 16.0),
        ("erf", |a, _| a.erf(), |_, _| 32.0),
        ("pow", |a, b| a.pow(b), |a, b| 70.0 + 12.0 * (b * a.abs().ln()).abs().min(750.0)),
    ];
    let left = arguments(dtype);
    let right = Vec::from_iter(left[..20].iter().chain(left[20..].iter().step_by(83)).copied());
    let upload = |device: &Device| {
        let shaped = [(&left, [left.len() as u64, 1]), (&right, [1, right.len() as u64])];
        shaped.map(|(values, shape)| Tensor::from_slice(device, &shape, values).unwrap().cast(dtype).unwrap())
    };
    let (epsilon, least) =
        if dtype == DType::F32 { (2f64.powi(-24), 2f64.powi(-124)) } else { (2f64.powi(-53), 2f64.powi(-1020)) };
    for (name, function, roundings) in cases {
        let run = |device: &Device| {
            let [a, b] = upload(device);
            let result = Tensor::map([&a, &b], |[a, b]| b.equal(3e30).select(0.0, function(a, b))).unwrap();
            result.cast(DType::F64).unwrap().to_vec::<f64>().unwrap()
        };
        let pairs = left.iter().flat_map(|&a| right.iter().map(move |&b| (a, b)));
        for (((a, b), actual), expected) in pairs.zip(run(device)).zip(run(&Device::cpu())) {
            let near = (actual - expected).abs() <= roundings(a, b) * epsilon * expected.abs() + least;
            let agrees = (near && expected.is_finite()) || actual == expected || (actual.is_nan() && expected.is_nan());
            assert!(agrees, "{dtype} {name} of {a:e} and {b:e} is {actual:e}, not {expected:e}");
        }
    }
}
