use longstride::{Combine, IndexDim};

use super::*;

const IGNORED: i64 = 1_000_000;

/// Where small tensors take the paths of large ones, they take those of the index operations too.
fn setups() -> impl Strategy<Value = Setup> {
    super::setups().prop_map(|setup| match setup.tuning.specialize_from {
        // Most small tensors have short lines, so some are kept off that route.
        0 if setup.tuning.stretch == 1 => Setup { tuning: Tuning { line_list: 0, ..eager(setup.tuning) }, ..setup },
        0 => Setup { tuning: eager(setup.tuning), ..setup },
        _ => setup,
    })
}

fn eager(tuning: Tuning) -> Tuning {
    Tuning { busy_invocations: 1, line_list: 800, shared_sums: 256, bounds: 8, ..tuning }
}

/// The values of an index tensor.
#[derive(Clone, Debug)]
struct Draw {
    dtype: DType,
    arrangement: Arrangement,
    seed: u64,
    /// Indices name only this many positions.
    hot: u64,
    wrap: bool,
    ignore: bool,
    /// One in this many is out of range.
    bad: Option<u64>,
}

fn draws() -> impl Strategy<Value = Draw> {
    let dtype = prop::sample::select(vec![DType::I32, DType::U32, DType::I64]);
    let hot = prop_oneof![3 => Just(u64::MAX), 1 => 1..4u64];
    let (sometimes, bad) = (|| prop::bool::weighted(0.3), prop::option::weighted(0.15, 1..40u64));
    (dtype, Arrangement::for_inputs(), any::<u64>(), hot, sometimes(), sometimes(), bad).prop_map(
        |(dtype, arrangement, seed, hot, wrap, ignore, bad)| Draw { dtype, arrangement, seed, hot, wrap, ignore, bad },
    )
}

impl Draw {
    /// Dense, and all over the dimension.
    fn spread(seed: u64, bad: Option<u64>) -> Self {
        let arrangement = Arrangement::default();
        Self { dtype: DType::I64, arrangement, seed, hot: u64::MAX, wrap: false, ignore: false, bad }
    }

    fn upload(&self, device: &Device, shape: &[u64], len: u64) -> Tensor {
        let value = |at: u64| {
            let hash = mix(mix(at) ^ self.seed);
            let position = (mix((hash % self.hot) ^ self.seed) % len) as i64;
            let beyond = [len as i64, -2 * len as i64, 1 << 31, 1 << 32, -1 << 32, (1 << 32) - len as i64];
            match (hash >> 32) % 8 {
                _ if self.bad.is_some_and(|rarity| (hash >> 40).is_multiple_of(rarity)) => {
                    position + beyond[(self.seed % 6) as usize]
                }
                0 if self.ignore => IGNORED,
                1..4 if self.wrap && self.dtype != DType::U32 => position - len as i64,
                _ => position,
            }
        };
        let Operand { strides, offset, storage_len, .. } = Operand::new(self.dtype, shape, &self.arrangement, 0, false);
        let values = Tensor::from_slice(&Device::cpu(), &[storage_len], &Vec::from_iter((0..storage_len).map(value)));
        let bytes = values.unwrap().cast(self.dtype).unwrap().to_bytes().unwrap();
        let storage = Tensor::from_bytes(device, self.dtype, &[storage_len], &bytes).unwrap();
        storage.as_strided(shape, &strides, offset).unwrap()
    }
}

/// A table, and the slices or elements of it that are moved.
#[derive(Clone, Debug)]
struct Access {
    table: Operand,
    moved: Operand,
    dim: usize,
    list: bool,
    draw: Draw,
}

fn accesses(wanted: fn(&DType) -> bool) -> impl Strategy<Value = Access> {
    // The longest lists fill several tiles of a sort, and have groups with two levels of partial results.
    let counts = prop_oneof![6 => lengths(), 1 => 4_000..20_000u64];
    let sizes = (shapes(), any::<prop::sample::Index>(), counts).prop_map(|(mut shape, dim, count)| {
        shape.extend(shape.is_empty().then_some(1));
        let dim = dim.index(shape.len());
        shape[dim] = shape[dim].max(1);
        let mut moved = shape.clone();
        moved[dim] = count.min(40_000 * shape[dim] / shape.iter().product::<u64>().max(1));
        (shape, moved, dim)
    });
    let layouts = (Arrangement::for_outputs(), Arrangement::for_inputs());
    (dtypes(wanted), sizes, layouts, any::<bool>(), prop::bool::weighted(0.3), draws()).prop_map(
        |(dtype, (shape, moved, dim), layouts, list, special, draw)| {
            let table = Operand::new(dtype, &shape, &layouts.0, !draw.seed, special);
            Access { table, moved: Operand::new(dtype, &moved, &layouts.1, draw.seed, special), dim, list, draw }
        },
    )
}

/// Lists of single elements that fill several slabs, into tables that take one partition or two.
fn long_accesses() -> impl Strategy<Value = Access> {
    let dtype = prop::sample::select(vec![DType::F32, DType::F16, DType::BF16]);
    let lens = prop_oneof![1..300u64, 300..100_000u64, 100_000..1_200_000u64];
    let layouts = (Arrangement::for_outputs(), Arrangement::for_inputs());
    (dtype, 1..4u64, lens, 5_000..150_000u64, 0..2usize, layouts, prop::bool::weighted(0.3), draws()).prop_map(
        |(dtype, lines, len, count, dim, layouts, special, draw)| {
            let shape = |along: u64| if dim == 0 { [along, lines] } else { [lines, along] };
            let table = Operand::new(dtype, &shape(len.div_ceil(lines)), &layouts.0, !draw.seed, special);
            let moved = Operand::new(dtype, &shape(count / lines), &layouts.1, draw.seed, special);
            Access { table, moved, dim, list: false, draw }
        },
    )
}

fn strained_accesses() -> BoxedStrategy<(Access, Values)> {
    let with_values = |access: Access| (Just(access.clone()), Values::straining(access.table.dtype));
    accesses(range::FULL_RANGE).boxed().prop_flat_map(with_values).boxed()
}

impl Access {
    fn dim(&self) -> IndexDim {
        let dim = IndexDim::from(self.dim as isize).wrap(self.draw.wrap);
        if self.draw.ignore { dim.ignore(IGNORED) } else { dim }
    }

    fn index(&self, device: &Device) -> Tensor {
        let shape = if self.list { &self.moved.shape[self.dim..=self.dim] } else { &self.moved.shape };
        self.draw.upload(device, shape, self.table.shape[self.dim])
    }

    /// The output, or else the whole storage of the table.
    fn run(&self, operation: &Operation, device: &Device) -> (Tensor, longstride::Result<()>) {
        let ((storage, table), index) = (self.table.upload_with_storage(device), self.index(device));
        match operation.run(&[&table, &index, &self.moved.upload(device)][..operation.inputs().len()]) {
            Ok(mut outputs) => (outputs.pop().unwrap_or(storage), Ok(())),
            Err(error) => (storage, Err(error)),
        }
    }

    fn check_write(&self, setup: &Setup, operation: &Operation, nearness: Match) -> TestCaseResult {
        compare(setup, nearness, true, |device| self.run(operation, device)).map(drop)
    }

    fn reduce(&self, combine: Combine, include_self: bool) -> Operation {
        let operation = if self.list { Operation::index_reduce } else { Operation::scatter_reduce };
        operation(self.dim(), combine, include_self)
    }
}

/// The backward pass of a reduction by index, on inputs that a forward pass on the CPU has saved.
#[derive(Clone, Debug)]
struct Gradients {
    access: Access,
    combine: Combine,
    include_self: bool,
    grad: Arrangement,
    into: Option<Arrangement>,
}

impl Gradients {
    /// The whole storage of one output, and the outcome of the call.
    fn run(&self, device: &Device, number: usize) -> (Tensor, longstride::Result<()>) {
        let Self { access: access @ Access { table, moved, .. }, .. } = self;
        let (forward, cpu) = (access.reduce(self.combine, self.include_self), Device::cpu());
        // A bad index leaves the destination as it was, which serves the backward pass as well as any output.
        let (reduced, _) = access.run(&forward, &cpu);
        let output = Tensor::from_bytes(device, table.dtype, reduced.shape(), &reduced.to_bytes().unwrap()).unwrap();
        let inputs = [
            Operand::new(table.dtype, &table.shape, &self.grad, 5, false).upload(device),
            access.index(device),
            moved.upload(device),
            output.as_strided(&table.shape, &table.strides, table.offset).unwrap(),
            table.upload(device),
        ];
        let backward = forward.backward(&inputs[4].spec()).unwrap();
        let inputs = Vec::from_iter(&inputs[..backward.inputs().len()]);
        let Some(into) = &self.into else {
            return match backward.run(&inputs) {
                Ok(mut outputs) => (outputs.remove(number), Ok(())),
                Err(error) => (output, Err(error)),
            };
        };
        let outputs = [table, moved].map(|like| guarded(table.dtype, &like.shape, into, device));
        let outcome = backward.run_into(&inputs, &[&outputs[0].1, &outputs[1].1]);
        // An error of empty outputs reaches no read.
        let outcome = if table.shape.contains(&0) { outcome.and_then(|()| device.wait()) } else { outcome };
        (outputs[number].0.clone(), outcome)
    }

    /// The caller's outputs must also match after a bad index, which leaves them as they were.
    fn check(&self, setup: &Setup) -> TestCaseResult {
        for number in 0..2 {
            compare(setup, Match::Rounded { scale: 0.0 }, self.into.is_some(), |device| self.run(device, number))?;
        }
        Ok(())
    }
}

/// Returns the plan. `run` gives a tensor and the outcome of the call that wrote it. The reference has its errors at once.
pub fn compare(
    setup: &Setup,
    nearness: Match,
    in_place: bool,
    run: impl Fn(&Device) -> (Tensor, longstride::Result<()>),
) -> Result<String, TestCaseError> {
    let (expected, outcome) = run(&Device::cpu());
    let ((actual, called), plan) = explain(|| run(&setup.device()));
    prop_assume!(!matches!(called, Err(longstride::Error::MissingFeature { .. })) || has_f64());
    let kernels = Vec::from_iter(plan.lines().filter(|line| !line.starts_with(' ')).take(40)).join("\n");
    prop_assert_eq!(called.and_then(|()| actual.to_bytes().map(drop)), outcome.clone(), "{}", kernels);
    if in_place || outcome.is_ok() {
        prop_assert_eq!(first_difference(&actual, &expected, nearness), None, "{}", kernels);
    }
    Ok(plan)
}

pub fn guarded(dtype: DType, shape: &[u64], arrangement: &Arrangement, device: &Device) -> (Tensor, Tensor) {
    Operand::new(dtype, shape, arrangement, 7, false).upload_with_storage(device)
}

#[test]
fn each_route_matches_in_each_mode() -> TestCaseResult {
    use DType::{BF16, C32, F16, F32, I8, I64, U8};
    use longstride::Strategy::{IndexPass, ScatterAtomic, ScatterFill, ScatterShared, ScatterSorted};
    let reduce = |combine, include_self| Operation::index_reduce(1, combine, include_self);
    let (select, fill, copy) = (Operation::index_select(1), Operation::index_fill(1, 1), Operation::index_copy(1));
    let (roomy, cramped) = (Tuning::default().scratch_bytes, 2048);
    // The words of one kernel's label, the strategy, the call, the table, the length of the list, and the scratch size.
    let routes = [
        ("Gather skewed", IndexPass, select, F16, [2, 9, 37], 20, roomy),
        ("Store -source", ScatterFill, fill.clone(), F32, [1, 9, 64], 20, roomy),
        ("Apply source", ScatterAtomic, copy.clone(), F32, [1, 3000, 1], 2000, cramped),
        ("extreme Apply", ScatterAtomic, reduce(Combine::Amax, false), F16, [1, 900, 3], 2000, cramped),
        ("Store skewed", ScatterFill, fill, U8, [2, 90, 37], 9, roomy),
        ("Store cells source", ScatterAtomic, copy.clone(), I8, [1, 9, 37], 20, roomy),
        ("Apply skewed source", ScatterAtomic, copy.clone(), F16, [3, 1001, 1], 900, roomy),
        ("move Shared masked", ScatterShared, copy.clone(), F16, [3, 6001, 1], 700, roomy),
        ("sum Shared -interleaved", ScatterShared, reduce(Combine::Mean, false), BF16, [70, 33, 1], 20, roomy),
        ("sum Shared -interleaved", ScatterShared, reduce(Combine::Sum, true), F32, [2, 2001, 1], 800, roomy),
        ("integer Shared", ScatterShared, Operation::index_add(1, -2), I64, [5, 12, 1], 8, roomy),
        ("extreme Shared", ScatterShared, reduce(Combine::Amax, true), F32, [300, 7, 1], 9, roomy),
        ("sum Shared interleaved Across", ScatterShared, Operation::scatter_add(1), F16, [1, 30, 21], 20, roomy),
        ("move Shared interleaved Across", ScatterShared, Operation::scatter(1), I8, [2, 9, 400], 7, roomy),
        ("Gather", IndexPass, Operation::gather(1), U8, [2, 5, 2101], 3, roomy),
        ("move Segments", ScatterSorted, copy, I64, [1, 5000, 2], 900, cramped),
        ("Atomic bounds", ScatterAtomic, reduce(Combine::Amin, false), F16, [2, 30, 1], 900, roomy),
        ("integer Apply", ScatterAtomic, Operation::index_add(1, -2), I8, [2, 30, 3], 900, roomy),
        ("Sort Local", ScatterSorted, reduce(Combine::Prod, true), I64, [3, 700, 1], 900, roomy),
        ("Sort Ranges", ScatterSorted, reduce(Combine::Mean, true), F32, [1, 700, 1], 9000, roomy),
        ("Buckets table", ScatterSorted, reduce(Combine::Sum, true), F32, [1, 700, 1], 9000, roomy),
        ("Buckets carried", ScatterSorted, reduce(Combine::Sum, true), F16, [1, 700, 1], 70_000, 8 << 10),
        ("Segments partials source", ScatterSorted, reduce(Combine::Mean, true), BF16, [1, 1, 9], 8500, roomy),
        ("sum Store", ScatterSorted, reduce(Combine::Sum, false), F32, [1, 40, 3], 1200, cramped),
        ("Apply carried", ScatterSorted, reduce(Combine::Mean, false), C32, [2, 40, 3], 1200, cramped),
    ];
    let plain = DeviceOptions::default();
    let modes = [
        DeviceOptions { wide: true, ..plain.clone() },
        DeviceOptions { portable: true, ..plain.clone() },
        DeviceOptions { chunk_bytes: Some(256), ..plain.clone() },
        plain,
    ];
    for (route, strategy, operation, dtype, [outer, len, inner], count, scratch_bytes) in routes {
        let dense = Arrangement::default();
        let [table, moved] = [len, count].map(|len| Operand::new(dtype, &[outer, len, inner], &dense, len, false));
        let draw = Draw::spread(1, None);
        let list = !route.contains(" interleaved") && route != "Gather";
        let access = Access { table, moved, dim: 1, list, draw };
        for options in modes.clone() {
            // Tiny chunks cut a list anyway, and a part that is long enough for buckets has to fit scratch.
            let more = if route.starts_with("Buckets") && options.chunk_bytes.is_some() { 8 } else { 1 };
            let tuning = Tuning { scratch_bytes: more * scratch_bytes, force: vec![strategy], ..Tuning::default() };
            let tuning = eager(tuning);
            let setup = Setup { options, tuning };
            let plan = compare(&setup, Match::Rounded { scale: 0.0 }, true, |device| access.run(&operation, device))?;
            prop_assert!(kernels_with(&plan, route) > 0, "no {} with {:?} in\n{}", route, setup.options, plan);
        }
    }
    Ok(())
}

#[test]
fn interleaved_lines_match_in_several_pieces() -> TestCaseResult {
    let setup = Setup { options: DeviceOptions { portable: true, ..Default::default() }, tuning: Tuning::default() };
    let dense = Arrangement::default();
    let [table, moved] = [300, 60].map(|len| Operand::new(DType::F16, &[6, len, 70], &dense, len, false));
    let draw = Draw::spread(1, None);
    let (access, add) = (Access { table, moved, dim: 1, list: false, draw }, Operation::scatter_add(1));
    let plan = compare(&setup, Match::Rounded { scale: 0.0 }, true, |device| access.run(&add, device))?;
    prop_assert!(plan.contains("Shared interleaved in 1024 cells"), "{}", plan);
    Ok(())
}

#[test]
fn a_fresh_unpool_of_short_planes_finds_its_first_bad_index() -> TestCaseResult {
    let (setup, shape) = (Setup { options: DeviceOptions::default(), tuning: Tuning::default() }, [3, 70, 5, 7]);
    let input = Operand::new(DType::F16, &shape, &Arrangement::default(), 1, false);
    for (seed, bad) in (0..6).map(|seed| (seed, Some(2000))).chain([(0, None)]) {
        let draw = Draw::spread(seed, bad);
        let plan = compare(&setup, Match::Exact, false, |device| {
            let inputs = [&input.upload(device), &draw.upload(device, &shape, 140)];
            let outputs = Operation::max_unpool(&[10, 14]).run(&inputs);
            outputs.map_or_else(|error| (inputs[0].clone(), Err(error)), |outputs| (outputs[0].clone(), Ok(())))
        })?;
        prop_assert!(kernels_with(&plan, "Shared") > 0, "{}", plan);
    }
    Ok(())
}

/// Scratch holds 64 counts, so both the lines and the list are cut.
#[test]
fn gradients_match_in_many_boxes() -> TestCaseResult {
    let setup = Setup { options: DeviceOptions::default(), tuning: Tuning { scratch_bytes: 256, ..Tuning::default() } };
    let dense = Arrangement::default();
    let [table, moved] = [150, 200].map(|len| Operand::new(DType::F16, &[len, 3], &dense, len, false));
    for (list, combine, bad) in [
        (true, Combine::Mean, None),
        (false, Combine::Amax, None),
        (true, Combine::Amin, Some(100)),
        (false, Combine::Mean, Some(100)),
    ] {
        let access = Access { table: table.clone(), moved: moved.clone(), dim: 0, list, draw: Draw::spread(1, bad) };
        Gradients { access, combine, include_self: !list, grad: dense.clone(), into: Some(dense.clone()) }
            .check(&setup)?;
    }
    Ok(())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn reads_match(setup in setups(), access in accesses(|_| true), table in Arrangement::for_inputs(), into in Arrangement::for_outputs()) {
        let operation = if access.list { Operation::index_select(access.dim()) } else { Operation::gather(access.dim()) };
        let table = Operand::new(access.table.dtype, &access.table.shape, &table, access.table.seed, true);
        compare(&setup, Match::Exact, false, |device| {
            let (storage, output) = guarded(table.dtype, &access.moved.shape, &into, device);
            (storage, operation.run_into(&[&table.upload(device), &access.index(device)], &[&output]))
        })?;
    }

    #[test]
    fn plain_writes_match(setup in setups(), access in accesses(|_| true), fill: bool) {
        let operation = match access.list {
            true if fill => Operation::index_fill(access.dim(), 1),
            true => Operation::index_copy(access.dim()),
            false => Operation::scatter(access.dim()),
        };
        access.check_write(&setup, &operation, Match::Exact)?;
    }

    #[test]
    fn sums_and_means_match(setup in setups(), access in accesses(|_| true), mean: bool, include_self: bool, alpha in -3..4i32) {
        let operation = match (mean, include_self && access.list) {
            (true, _) => access.reduce(Combine::Mean, include_self),
            (false, true) => Operation::index_add(access.dim(), alpha),
            (false, false) => access.reduce(Combine::Sum, include_self),
        };
        // The terms are quarters, so every partial sum is exact.
        access.check_write(&setup.able_to_add(access.table.dtype), &operation, Match::Rounded { scale: 0.0 })?;
    }

    #[test]
    fn sums_by_buckets_match(mut setup in setups(), access in long_accesses(), include_self: bool, pieces in 0..3u64) {
        // These are the least with which such lists are not cut into many parts.
        setup.options.chunk_bytes = setup.options.chunk_bytes.map(|bytes| bytes << 9);
        let (scratch_bytes, force) = (setup.tuning.scratch_bytes << 6, vec![longstride::Strategy::ScatterSorted]);
        let scratch_bytes = scratch_bytes.min(Tuning::default().scratch_bytes);
        setup.tuning = Tuning { scratch_bytes, force, bucket_pieces: pieces, cells_per_entry: 256, ..Tuning::default() };
        access.check_write(&setup, &access.reduce(Combine::Sum, include_self), Match::Rounded { scale: 0.0 })?;
    }

    #[test]
    fn strained_sums_and_means_match(
        setup in setups(),
        (mut access, values) in strained_accesses(),
        mean: bool,
        alpha in prop::sample::select(vec![-1.0, 0.125, 2f64.powi(-12)]),
    ) {
        (access.table.values, access.moved.values) = (values, values);
        let operation = match (mean, access.list) {
            (false, true) => Operation::index_add(access.dim(), alpha),
            _ => access.reduce(Combine::Mean, mean),
        };
        let nearness = Match::Ranged { roundings: 64.0, scale: values.cancelling() };
        access.check_write(&setup.able_to_add(access.table.dtype), &operation, nearness)?;
    }

    #[test]
    fn extremes_match(
        setup in setups(),
        access in accesses(|dtype| !dtype.is_complex()),
        combine in prop::sample::select(vec![Combine::Amax, Combine::Amin]),
        include_self: bool,
    ) {
        access.check_write(&setup, &access.reduce(combine, include_self), Match::Exact)?;
    }

    #[test]
    fn gradients_match(
        setup in setups(),
        access in accesses(|dtype| !dtype.is_integral() && !dtype.is_complex()),
        combine in prop::sample::select(vec![Combine::Mean, Combine::Amax, Combine::Amin]),
        include_self: bool,
        grad in Arrangement::for_inputs(),
        into in prop::option::of(Arrangement::for_outputs()),
    ) {
        let setup = setup.able_to_add(access.table.dtype);
        Gradients { access, combine, include_self, grad, into }.check(&setup)?;
    }

    #[test]
    fn products_match(setup in setups(), mut access in accesses(|_| true), include_self: bool) {
        let (list, dtype) = (access.moved.shape[access.dim], access.table.dtype);
        let typical = list / access.table.shape[access.dim].min(access.draw.hot) + 1;
        for operand in [&mut access.table, &mut access.moved] {
            operand.values = Values::Factors(typical);
            operand.special &= !dtype.is_complex();
        }
        let nearness = Match::Ranged { roundings: 3.0 * (list + 1) as f64, scale: 0.0 };
        access.check_write(&setup.able_to_add(dtype), &access.reduce(Combine::Prod, include_self), nearness)?;
    }

    #[test]
    fn unpools_match(
        setup in setups(),
        input in operands(dtypes(|_| true), prop::collection::vec(1..9u64, 3..=5)),
        plane in prop::collection::vec(1..20u64, 1..=3),
        draw in draws(),
        into in prop::option::of(Arrangement::for_outputs()),
    ) {
        let (draw, operation) = (Draw { wrap: false, ignore: false, ..draw }, Operation::max_unpool(&plane));
        let shape = [&input.shape[..input.shape.len() - plane.len()], &plane].concat();
        compare(&setup, Match::Exact, false, |device| {
            let inputs = [&input.upload(device), &draw.upload(device, &input.shape, plane.iter().product())];
            let (storage, output) = guarded(input.dtype, &shape, into.as_ref().unwrap_or(&Arrangement::default()), device);
            match into.is_none().then(|| operation.run(&inputs)) {
                Some(Ok(mut fresh)) => (fresh.remove(0), Ok(())),
                Some(Err(error)) => (storage, Err(error)),
                None => (storage, operation.run_into(&inputs, &[&output])),
            }
        })?;
    }
}
