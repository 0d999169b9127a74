//! Which of burn's operations longstride has, and where it is the faster.

use burn::backend::cubecl::dtype_to_elem_type;
use burn::backend::ir::{BaseOperationIr, DimOpIr, ModuleOperationIr, NumericOperationIr, OperationIr, TensorIr};
use burn::tensor::IndexingUpdateOp;
use burn_cubecl::cubecl::features::AtomicUsage;
use burn_cubecl::cubecl::prelude::{Client, Type};
use longstride::{Combine, DType, Divisor, Indices, Operation, ScanOptions, TopkOptions, Window};

use crate::stream::{Node, our_type};

/// Without atomics, an invocation of burn's applies all the updates of one line in turn, in a single launch. That should
/// beat a check of the indices and a write while the updates are no more than this.
const SERIAL_UPDATES: usize = 16;

pub fn translate(operation: &OperationIr) -> Option<Node> {
    match operation {
        OperationIr::Module(operation) => pool(operation),
        OperationIr::NumericFloat(_, operation) | OperationIr::NumericInt(_, operation) => scan_or_topk(operation),
        OperationIr::BaseFloat(operation) | OperationIr::BaseInt(operation) => by_index(operation),
        _ => None,
    }
}

/// For an operation that [`translate`] takes, with its true sizes.
pub fn is_faster(operation: &OperationIr, client: &Client) -> bool {
    let (OperationIr::BaseFloat(operation) | OperationIr::BaseInt(operation)) = operation else { return true };
    match operation {
        BaseOperationIr::SelectAssign(it) => it.value.shape[it.dim] > SERIAL_UPDATES,
        BaseOperationIr::Scatter(it) => {
            let atomics = client.properties().atomic_type_usage(Type::atomic(dtype_to_elem_type(it.tensor.dtype)));
            // Sums that are the same on every run take longer than atomics do.
            let adds_atomically = it.update == IndexingUpdateOp::Add && atomics.contains(AtomicUsage::Add);
            !adds_atomically && it.value.shape[it.dim] > SERIAL_UPDATES
        }
        _ => true,
    }
}

/// A size along each axis of a pool, which burn gives as one number or as an array.
trait Sizes {
    fn sizes(&self) -> Vec<u64>;
}

impl Sizes for usize {
    fn sizes(&self) -> Vec<u64> {
        vec![*self as u64]
    }
}

impl Sizes for [usize] {
    fn sizes(&self) -> Vec<u64> {
        self.iter().map(|&size| size as u64).collect()
    }
}

/// burn's pools have a struct for each rank and direction, with the same fields.
macro_rules! window {
    ($it:ident) => {
        Window::new($it.kernel_size.sizes())
            .stride($it.stride.sizes())
            .padding($it.padding.sizes())
            .ceil_mode($it.ceil_mode)
    };
}

macro_rules! average {
    ($it:ident) => {
        Operation::avg_pool(
            &window!($it),
            if $it.count_include_pad { Divisor::TapsInPaddedInput } else { Divisor::TapsInInput },
        )
    };
}

macro_rules! maximum {
    ($it:ident, $indices:expr) => {
        Operation::max_pool(&window!($it).dilation($it.dilation.sizes()), $indices)
    };
}

fn pool(operation: &ModuleOperationIr) -> Option<Node> {
    use ModuleOperationIr::*;
    let forward = |name, operation, x, out| Node::new(name, operation, [x], [out]);
    let backward = |name, operation, x, grad, out| Node::new(name, operation, [grad], [out]).backward_of(x);
    let adaptive = |pooled: &TensorIr| Operation::adaptive_avg_pool(&pooled.shape[2..].sizes());
    let indices = |tensor: &TensorIr| match our_type(tensor.dtype)? {
        DType::I32 => Some(Indices::I32),
        DType::U32 => Some(Indices::U32),
        DType::I64 => Some(Indices::I64),
        _ => None,
    };
    Some(match operation {
        AvgPool1d(it) => forward("avg_pool1d", average!(it), &it.x, &it.out),
        AvgPool2d(it) => forward("avg_pool2d", average!(it), &it.x, &it.out),
        AvgPool1dBackward(it) => backward("avg_pool1d_backward", average!(it), &it.x, &it.grad, &it.out),
        AvgPool2dBackward(it) => backward("avg_pool2d_backward", average!(it), &it.x, &it.grad, &it.out),
        AdaptiveAvgPool1d(it) => forward("adaptive_avg_pool1d", adaptive(&it.out), &it.x, &it.out),
        AdaptiveAvgPool2d(it) => forward("adaptive_avg_pool2d", adaptive(&it.out), &it.x, &it.out),
        AdaptiveAvgPool3d(it) => forward("adaptive_avg_pool3d", adaptive(&it.out), &it.x, &it.out),
        AdaptiveAvgPool1dBackward(it) => {
            backward("adaptive_avg_pool1d_backward", adaptive(&it.grad), &it.x, &it.grad, &it.out)
        }
        AdaptiveAvgPool2dBackward(it) => {
            backward("adaptive_avg_pool2d_backward", adaptive(&it.grad), &it.x, &it.grad, &it.out)
        }
        AdaptiveAvgPool3dBackward(it) => {
            backward("adaptive_avg_pool3d_backward", adaptive(&it.grad), &it.x, &it.grad, &it.out)
        }
        MaxPool1d(it) => forward("max_pool1d", maximum!(it, None), &it.x, &it.out),
        MaxPool2d(it) => forward("max_pool2d", maximum!(it, None), &it.x, &it.out),
        MaxPool1dWithIndices(it) => {
            let pool = maximum!(it, Some(indices(&it.out_indices)?));
            Node::new("max_pool1d_with_indices", pool, [&it.x], [&it.out, &it.out_indices])
        }
        MaxPool2dWithIndices(it) => {
            let pool = maximum!(it, Some(indices(&it.out_indices)?));
            Node::new("max_pool2d_with_indices", pool, [&it.x], [&it.out, &it.out_indices])
        }
        MaxPool1dWithIndicesBackward(it) => {
            let pool = maximum!(it, Some(indices(&it.indices)?));
            Node::new("max_pool1d_backward", pool, [&it.grad, &it.indices], [&it.out]).backward_of(&it.x)
        }
        MaxPool2dWithIndicesBackward(it) => {
            let pool = maximum!(it, Some(indices(&it.indices)?));
            Node::new("max_pool2d_backward", pool, [&it.grad, &it.indices], [&it.out]).backward_of(&it.x)
        }
        _ => return None,
    })
}

fn scan_or_topk(operation: &NumericOperationIr) -> Option<Node> {
    use NumericOperationIr::*;
    // The type is that of the sums, or that of the positions of extremes, which burn does not want.
    let scan = |name, make: fn(ScanOptions) -> Operation, dtype, it: &DimOpIr| {
        Node::new(name, make(ScanOptions::from(it.axis as isize).dtype(dtype)), [&it.input], [&it.out])
    };
    let topk = |k: usize, dim: usize, dtype| Operation::topk(k as u64, TopkOptions::from(dim as isize).dtype(dtype));
    Some(match operation {
        CumSum(it) => scan("cumsum", Operation::cumsum, our_type(it.out.dtype)?, it),
        CumProd(it) => scan("cumprod", Operation::cumprod, our_type(it.out.dtype)?, it),
        CumMax(it) => scan("cummax", Operation::cummax, DType::U32, it),
        CumMin(it) => scan("cummin", Operation::cummin, DType::U32, it),
        TopK(it) => Node::new("topk", topk(it.accumulator_len, it.axis, DType::U32), [&it.input], [&it.out]),
        ArgTopK(it) => {
            let operation = topk(it.accumulator_len, it.axis, our_type(it.out.dtype)?);
            Node { outputs: vec![None, Some(it.out.clone())], ..Node::new("argtopk", operation, [&it.input], []) }
        }
        TopKWithIndices(it) => {
            let operation = topk(it.k, it.dim, our_type(it.out_indices.dtype)?);
            Node::new("topk_with_indices", operation, [&it.tensor], [&it.out, &it.out_indices])
        }
        _ => return None,
    })
}

fn by_index(operation: &BaseOperationIr) -> Option<Node> {
    use BaseOperationIr::*;
    let combine = |update| match update {
        IndexingUpdateOp::Assign => None,
        IndexingUpdateOp::Add => Some(Combine::Sum),
        IndexingUpdateOp::Mul => Some(Combine::Prod),
        IndexingUpdateOp::Min => Some(Combine::Amin),
        IndexingUpdateOp::Max => Some(Combine::Amax),
    };
    Some(match operation {
        Gather(it) => Node::new("gather", Operation::gather(it.dim as isize), [&it.tensor, &it.indices], [&it.out]),
        Select(it) => {
            Node::new("select", Operation::index_select(it.dim as isize), [&it.tensor, &it.indices], [&it.out])
        }
        Scatter(it) => {
            let dim = it.dim as isize;
            let write =
                combine(it.update).map_or(Operation::scatter(dim), |by| Operation::scatter_reduce(dim, by, true));
            Node::new("scatter", write, [&it.tensor, &it.indices, &it.value], [&it.out])
        }
        SelectAssign(it) => {
            let dim = it.dim as isize;
            let write =
                combine(it.update).map_or(Operation::index_copy(dim), |by| Operation::index_reduce(dim, by, true));
            Node::new("select_assign", write, [&it.tensor, &it.indices, &it.value], [&it.out])
        }
        _ => return None,
    })
}
