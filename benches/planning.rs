//! How long the planner takes, for ordinary tensors and for huge ones: `cargo bench --bench planning`.

use criterion::Criterion;
use longstride::{DType, Divisor, Indices, Operation, Result, TensorSpec, Window};

type Call = (&'static str, Operation, Vec<TensorSpec>);

/// One call of each kind, on `batch` channels-last images of 1.6 MB.
fn calls(batch: u64) -> Result<Vec<Call>> {
    let images =
        TensorSpec::new(DType::F16, &[batch, 64, 112, 112])?.with_strides(&[112 * 112 * 64, 1, 112 * 64, 64])?;
    let stem = Operation::max_pool(&Window::new([3, 3]).stride([2, 2]).padding([1, 1]), Some(Indices::I64));
    let blur = Operation::avg_pool(&Window::new([31, 31]).stride([1, 1]), Divisor::TapsInInput);
    let (list, slices) = (TensorSpec::new(DType::I64, &[16])?, TensorSpec::new(DType::F16, &[16, 64, 112, 112])?);
    Ok(vec![
        ("transpose", Operation::cast(DType::F16), vec![images.clone()]),
        ("variance", Operation::var([0, 2, 3], 1.0), vec![images.clone()]),
        ("max pool backward", stem.backward(&images)?, stem.outputs(&[&images])?),
        ("max pool", stem, vec![images.clone()]),
        ("large window", blur, vec![images.clone()]),
        ("index add", Operation::index_add(0, 1), vec![images, list, slices]),
    ])
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for (size, batch) in [("50 MB", 1 << 5), ("13 GB", 1 << 13), ("200 GB", 1 << 17)] {
        for (name, operation, inputs) in calls(batch)? {
            let inputs = Vec::from_iter(&inputs);
            let label = format!("{name}, {size}, {} dispatches", operation.pretend_dispatches(&inputs)?);
            criterion.bench_function(&label, |bencher| bencher.iter(|| operation.pretend_dispatches(&inputs)));
        }
    }
    criterion.final_summary();
    Ok(())
}
