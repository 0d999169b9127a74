//! Boxes of coordinates, by which operations cut their work to fit scratch.

use std::ops::Range;

use crate::layout::{Layout, PerDim};

/// A range of coordinates in each dimension of a tensor.
pub(super) type Region = PerDim<Range<u64>>;

pub(super) fn len(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

pub(super) fn volume(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(len).product()
}

pub(super) fn whole(layout: &Layout) -> Region {
    layout.shape.iter().map(|&len| 0..len).collect()
}

pub(super) fn longest_dim(ranges: &[Range<u64>]) -> usize {
    (0..ranges.len()).max_by_key(|&dim| len(&ranges[dim])).unwrap_or(0)
}

/// The two halves of `ranges` along `dim`.
pub(super) fn halves<R: AsMut<[Range<u64>]> + Clone>(ranges: &R, dim: usize) -> [R; 2] {
    let (mut low, mut high) = (ranges.clone(), ranges.clone());
    let Range { start, end } = low.as_mut()[dim];
    low.as_mut()[dim].end = start.midpoint(end);
    high.as_mut()[dim].start = start.midpoint(end);
    [low, high]
}

/// A layout that puts the coordinates of `region` side by side from offset 0 on, in the memory order of `like`.
pub(super) fn packed(region: &Region, like: &Layout) -> Layout {
    let (mut layout, mut stride) = (Layout { offset: 0, ..like.clone() }, 1);
    for dim in like.memory_order().into_iter().rev() {
        layout.strides[dim] = stride as i64;
        layout.offset = layout.offset.wrapping_sub(region[dim].start * stride);
        stride *= len(&region[dim]);
    }
    layout
}

/// The part of `layout` in `region`.
pub(super) fn narrowed(layout: &Layout, region: &Region) -> Layout {
    region.iter().enumerate().fold(layout.clone(), |layout, (dim, range)| layout.narrow(dim, range.clone()))
}
