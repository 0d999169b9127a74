//! The size of a job, in units that a plan may take a few dispatches and steps for.

use crate::op::{AxisWindow, Indexing, Pool, Task, Update, order_indexing};
use crate::plan::{Placed, Request};

/// States of a word each fill a scratch buffer.
const SCRATCH_ELEMENTS: u64 = 1 << 23;

/// One for each chunk and for each time that scratch can fill, times the passes that the manual owns up to.
pub fn size(request: &Request) -> u64 {
    let operands = || request.inputs.iter().chain(&request.outputs);
    let chunks: u64 = operands().map(|placed| placed.chunks.len() as u64).sum();
    let one_pass = chunks + operands().map(|placed| placed.view.layout.len()).max().unwrap() / SCRATCH_ELEMENTS;
    match &request.task {
        Task::Copy | Task::Map(_) | Task::Reduce { .. } => one_pass,
        Task::Normalize(_) => 2 * one_pass,
        Task::Scan(_) => 2 * one_pass,
        Task::Segments { dim, .. } => {
            // Any segment may lie in any chunk of its list, and an entry of the order may name any row.
            let rows = line_chunks(&Indexing { dims: *dim..dim + 1, ..order_indexing(0) }, &request.inputs[0]);
            let list = request.inputs.get(2).map_or(1, |order| order.chunks.len() as u64);
            one_pass * rows * list
        }
        Task::Pool(pool) if request.inputs.len() > 1 => one_pass + (taps(pool, &request.outputs[0]) >> 31),
        Task::Pool(pool) => one_pass + (taps(pool, &request.outputs[0]) >> 36),
        Task::PoolBackward(pool) => one_pass + (taps(pool, &request.inputs[0]) >> 30),
        Task::Gather(indexing) => one_pass * line_chunks(indexing, &request.inputs[1]),
        // Each time that it fills scratch, a radix sort takes three dispatches for each byte of a key.
        Task::Sort(_) => 8 * one_pass,
        Task::ScatterBackward { indexing, .. } => {
            let line_chunks = operands().map(|placed| line_chunks(indexing, placed)).max().unwrap();
            one_pass * line_chunks.max(indexing.len >> 22)
        }
        Task::Scatter(indexing, update) => {
            let line_chunks = operands().map(|placed| line_chunks(indexing, placed)).max().unwrap();
            let list: u64 = request.inputs[0].view.layout.shape[indexing.dims.clone()].iter().product();
            let carried = matches!(update, Update::Combine { .. } | Update::AddScaled { .. })
                && (list > SCRATCH_ELEMENTS || line_chunks > 1);
            one_pass * line_chunks.max(if carried { indexing.len >> 21 } else { 1 })
        }
    }
}

fn taps(pool: &Pool, windows: &Placed) -> u64 {
    let longest = |axis: &AxisWindow| axis.longest().min(axis.inputs);
    pool.axes.iter().map(longest).fold(windows.view.layout.len(), u64::saturating_mul)
}

/// The chunks that one line along the indexed dimensions runs through.
fn line_chunks(indexing: &Indexing, Placed { view, chunks }: &Placed) -> u64 {
    let line = view.layout.dims().take(indexing.dims.end).skip(indexing.dims.start);
    let reach: u64 = line.map(|(len, stride)| (len - 1) * stride.unsigned_abs()).sum();
    1 + reach * chunks.len() as u64 / view.layout.span().end
}
