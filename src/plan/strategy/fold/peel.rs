//! A cut that takes the unaligned start, or else the ragged end, off the output's rows, so that the rest of each row is
//! stored in whole vectors.

use super::axes::Axes;
use crate::kernel::{VEC4, alignment};
use crate::plan::ir::{Cut, Side};
use crate::plan::tile::Tile;

/// An output is peeled only if the tile's traffic is at most this many times its size. Tuned on casts on an H100, where
/// peeling is up to 1.9 times as fast.
const TRAFFIC_PER_PEELED_BYTE: u64 = 6;

pub fn peel(&Tile { job, bounds, target, .. }: &Tile, axes: &Axes, items: u64) -> Option<Cut> {
    let y = job.y();
    let (row, outer) = axes.results.split_first()?;
    let unit = (items * y.size()).min(VEC4);

    let stores_matter = y.bytes(&job.axes) >= target.tuning.peeled_bytes.max(job.bytes() / TRAFFIC_PER_PEELED_BYTE);
    let has_whole_vectors = items.is_power_of_two() && row.len > 2 * items && row.stride(y) == 1 && row.group == 1;
    let rows_start_alike = outer.iter().all(|axis| axis.len <= 1 || alignment(y.size(), [axis.stride(y)]) >= unit);
    let axis = row.axis.filter(|_| stores_matter && has_whole_vectors && rows_start_alike)?;

    let start = y.origin(&job.axes) - bounds[job.place_of(y.role)].base;
    let unaligned = (-start).rem_euclid((unit / y.size()).max(1) as i64) as u64;
    let at = if unaligned > 0 { unaligned } else { row.len / items * items };
    (at < row.len).then(|| Cut { axis, side: Side::Results, at: job.axes[axis].results.start + at })
}
