//! What operations say about arguments that they refuse.

use insta::assert_snapshot;
use longstride::DType::{C64, F16, F32, F64, I32, I64, U8, U32};
use longstride::{
    Combine, DType, Device, Dims, Divisor, IndexDim, Indices, Operation, Result, Tensor, TensorSpec, Window,
};
use longstride::{ScanOptions, SegmentOptions, SortOptions, TopkOptions};

fn refusal(operation: Operation, inputs: &[(DType, &[u64])]) -> String {
    let inputs: Vec<_> = inputs.iter().map(|&(dtype, shape)| TensorSpec::new(dtype, shape).unwrap()).collect();
    operation.outputs(&inputs.iter().collect::<Vec<_>>()).unwrap_err().to_string()
}

#[test]
fn windows() {
    let over = |window: Window, shape: &[u64]| refusal(Operation::max_pool(&window, None), &[(F32, shape)]);
    let messages = [
        over(Window::new([]), &[5]),
        over(Window::new([0]), &[5]),
        over(Window::new([u64::MAX]), &[5]),
        over(Window::new([2]).stride([0]), &[5]),
        over(Window::new([2]).stride([1, 1]), &[5]),
        over(Window::new([1 << 62]).dilation([1 << 62]), &[5]),
        over(Window::new([2]).padding([u64::MAX]), &[5]),
        over(Window::new([6]), &[5]),
        over(Window::new([2, 2]), &[5]),
        over(Window::new([1]), &[5, 0]),
        over(Window::new([1 << 50]).stride([1]).padding([1 << 49]), &[1 << 40]),
        over(Window::new([2]).stride([1]).dilation([(1 << 39) + 1]).padding([(1 << 39) - 1]), &[1 << 39]),
    ];
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn pools() -> Result<()> {
    let window = Window::new([2]);
    let fractional = |size| Operation::fractional_max_pool(&[2], &[size], None);
    let backward = Operation::max_pool(&window, Some(Indices::Compact)).backward(&TensorSpec::new(F32, &[4])?)?;
    let messages = [
        refusal(Operation::max_pool(&window, None), &[(C64, &[4])]),
        refusal(Operation::max_pool(&window, Some(Indices::I32)), &[(F16, &[(1 << 31) + 1])]),
        refusal(Operation::avg_pool(&window, Divisor::TapsInInput), &[(I32, &[4])]),
        refusal(Operation::avg_pool(&window, Divisor::Fixed(0)), &[(F32, &[4])]),
        refusal(Operation::lp_pool(&window, f64::NAN), &[(F32, &[4])]),
        refusal(Operation::adaptive_avg_pool(&[u64::MAX]), &[(F32, &[4])]),
        refusal(fractional(2), &[(F32, &[4])]),
        refusal(fractional(4), &[(F32, &[4]), (F32, &[1])]),
        refusal(fractional(2), &[(F32, &[4]), (F64, &[1])]),
        refusal(backward.clone(), &[(F32, &[4]), (U8, &[2])]),
        refusal(backward, &[(F32, &[2]), (I64, &[2])]),
        Operation::max_pool(&window, None).backward(&TensorSpec::new(F32, &[4])?).unwrap_err().to_string(),
    ];
    assert_snapshot!(messages.join("\n"));
    Ok(())
}

#[test]
fn scans_and_sorts() {
    let long: &[u64] = &[(1 << 32) + 1];
    let messages = [
        refusal(Operation::cumsum(2), &[(F32, &[2, 3])]),
        refusal(Operation::cumprod(ScanOptions::from(0).dtype(F32)), &[(C64, &[2])]),
        refusal(Operation::logcumsumexp(0), &[(C64, &[2])]),
        refusal(Operation::logcumsumexp(ScanOptions::from(0).dtype(I32)), &[(F32, &[2])]),
        refusal(Operation::cummax(0), &[(C64, &[2])]),
        refusal(Operation::cummin(ScanOptions::from(0).exclusive(true)), &[(F32, &[2])]),
        refusal(Operation::cummax(ScanOptions::from(0).dtype(U32)), &[(U8, long)]),
        refusal(Operation::sort(-3), &[(F32, &[2, 3])]),
        refusal(Operation::argsort(0), &[(C64, &[2])]),
        refusal(Operation::sort(SortOptions::from(0).dtype(F32)), &[(F32, &[2])]),
        refusal(Operation::sort(SortOptions::from(0).dtype(I32)), &[(U8, &[(1 << 31) + 1])]),
        refusal(Operation::topk(1, TopkOptions::from(0).dtype(U32)), &[(U8, long)]),
        refusal(Operation::topk(4, -1), &[(F32, &[5, 3])]),
        refusal(Operation::topk(2, 0), &[(F32, &[])]),
    ];
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn segments() {
    let [plain, listed] = [false, true].map(|order| SegmentOptions::from(0).order(order));
    let of = |options, inputs: &[(DType, &[u64])]| refusal(Operation::segment_reduce(options, Combine::Amax), inputs);
    let messages = [
        of(plain, &[(C64, &[4]), (I64, &[2])]),
        of(plain, &[(F32, &[4]), (F32, &[2])]),
        of(plain, &[(F32, &[4]), (I64, &[0])]),
        of(plain, &[(F32, &[4]), (I64, &[2, 2])]),
        of(plain, &[(F32, &[1 << 31]), (I32, &[2])]),
        of(listed, &[(F32, &[4]), (I64, &[2])]),
        of(listed, &[(F32, &[4]), (I64, &[2]), (I64, &[])]),
        of(listed, &[(F32, &[4]), (I64, &[2]), (U8, &[3])]),
        of(listed, &[(F32, &[0]), (I64, &[2]), (I64, &[3])]),
        of(listed, &[(F32, &[4]), (U32, &[2]), (I32, &[1 << 32])]),
    ];
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn reductions() {
    let messages = [
        refusal(Operation::sum(isize::MIN), &[(F32, &[2, 3])]),
        refusal(Operation::sum([1, -1]), &[(F32, &[2, 3])]),
        refusal(Operation::sum([]), &[(F32, &[2, 3])]),
        refusal(Operation::sum(Dims::ALL.dtype(F32)), &[(C64, &[2])]),
        refusal(Operation::mean(..), &[(U8, &[2])]),
        refusal(Operation::amax(..), &[(C64, &[2])]),
        refusal(Operation::amax(0), &[(F32, &[0, 3])]),
        refusal(Operation::argmax(Dims::ALL.dtype(U32)), &[(U8, &[(1 << 32) + 1])]),
        refusal(Operation::argmax(Dims::ALL.dtype(F32)), &[(U8, &[2])]),
        refusal(Operation::var(.., f64::NAN), &[(F32, &[2])]),
    ];
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn index_operations() {
    let messages = [
        refusal(Operation::index_fill(0, 1), &[(U8, &[1 << 32]), (I32, &[1])]),
        refusal(Operation::index_fill(0, 256), &[(U8, &[4]), (I32, &[1])]),
        refusal(Operation::index_add(0, 0.5), &[(I32, &[4]), (I32, &[1]), (I32, &[1])]),
        refusal(Operation::index_select(0), &[(F32, &[4]), (U8, &[1])]),
        refusal(Operation::index_select(0), &[(F32, &[4]), (I64, &[1, 1])]),
        refusal(Operation::index_select(0), &[(F32, &[0]), (I64, &[1])]),
        refusal(Operation::index_copy(1), &[(F32, &[4, 4]), (I64, &[2]), (F32, &[2, 4])]),
        refusal(Operation::gather(1), &[(F32, &[2, 2]), (I64, &[3, 3])]),
        refusal(Operation::scatter(0), &[(F32, &[4]), (I64, &[3]), (F32, &[2])]),
        refusal(Operation::scatter_add(0), &[(F32, &[4]), (I64, &[3]), (F16, &[3])]),
        refusal(Operation::scatter_reduce(0, Combine::Amax, true), &[(C64, &[4]), (I64, &[1]), (C64, &[1])]),
        refusal(Operation::max_unpool(&[u64::MAX, u64::MAX]), &[(F32, &[2, 2]), (I64, &[2, 2])]),
    ];
    assert_snapshot!(messages.join("\n"));
}

#[test]
fn outputs_and_indices_that_are_refused_change_nothing() -> Result<()> {
    let device = Device::cpu();
    let x = Tensor::from_slice(&device, &[2, 2], &[1f32, 2., 3., 4.])?;
    let other = x.cast(F32)?;
    let index = Tensor::from_slice(&device, &[2, 2], &[0i64, 1, -1, 1 << 32])?;
    let backward = |indices| Operation::max_pool(&Window::new([1]), Some(indices)).backward(&x.spec());
    let messages = [
        Operation::sum(0).run_into(&[&other], &[]),
        Operation::sum(0).run_into(&[&other], &[&x]),
        Operation::cast(F16).run_into(&[&other], &[&x]),
        x.scatter(0, &index, &x),
        x.scatter(0, &index, &other),
        x.scatter_add(IndexDim::from(1).wrap(true), &index, &other),
        x.index_fill(IndexDim::from(1).ignore(-1), &index.reshape(&[4])?, 0),
        backward(Indices::I64)?.run_into(&[&other, &index], &[&x]),
        backward(Indices::Compact)?.run_into(&[&other, &index.cast(U8)?], &[&x]),
    ];
    assert_snapshot!(messages.map(|result| result.unwrap_err().to_string()).join("\n"));
    assert_eq!(x.to_vec::<f32>()?, [1., 2., 3., 4.]);
    Ok(())
}
