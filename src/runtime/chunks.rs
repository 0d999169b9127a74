//! Storage as a list of chunks in buffers `B`, and how the planner is told of them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Region;
use crate::layout::{Few, View};
use crate::plan::{Chunk, Target};
use crate::{DType, Error, Result};

/// No device needs its bindings aligned to more than this.
pub(crate) const MIN_CHUNK_BYTES: u64 = 256;
pub(crate) const MAX_CHUNK_BYTES: u64 = 1 << 30;

/// Every call walks the chunks of its operands.
const MAX_CHUNKS: u64 = 1 << 20;

/// Most calls have no more regions than this, and find them sooner one by one than through a map.
const SEARCHED_REGIONS: usize = 4;

/// Consecutive bytes of a storage that lie in one buffer.
pub(crate) struct Extent<B> {
    pub buffer: B,
    /// See [`Chunk::buffer_bytes`].
    pub buffer_bytes: u64,
    pub bytes: Range<u64>,
}

pub(crate) struct Chunked<B> {
    /// With the byte of the storage at which each starts.
    extents: Few<(u64, Extent<B>), 1>,
    /// Until they become part of a request, `buffer` is an index into `extents`.
    chunks: Few<Chunk, 1>,
}

/// The size of a chunk on `target`, if it is to be at most `wanted`.
pub(crate) fn chunk_bytes_of(target: &Target, wanted: Option<u64>) -> u64 {
    MAX_CHUNK_BYTES.min(1 << target.binding_bytes.ilog2()).min(wanted.unwrap_or(u64::MAX))
}

/// The chunks of the first `bytes` of buffer number `buffer`, which reaches to the next multiple of 16 bytes.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn chunks_of_buffer(dtype: DType, buffer: u32, bytes: u64, chunk_bytes: u64) -> Result<Few<Chunk, 1>> {
    check_chunk_count(bytes, chunk_bytes)?;
    let extent = Extent { buffer, buffer_bytes: bytes.next_multiple_of(crate::kernel::VEC4), bytes: 0..bytes };
    Ok(Chunked::new(dtype, [extent], chunk_bytes).chunks.into_iter().map(|chunk| Chunk { buffer, ..chunk }).collect())
}

/// Refuses `bytes` that make too many chunks.
pub(crate) fn check_chunk_count(bytes: u64, chunk_bytes: u64) -> Result<()> {
    match bytes.div_ceil(chunk_bytes) {
        ..=MAX_CHUNKS => Ok(()),
        count => Err(Error::TooLarge {
            what: format!("a storage of {count} chunks of {chunk_bytes} bytes"),
            limit: MAX_CHUNKS,
        }),
    }
}

impl<B: Ord> Chunked<B> {
    /// Cuts `extents` so that each chunk lies in `chunk_bytes` that start where a binding can.
    pub fn new(dtype: DType, extents: impl IntoIterator<Item = Extent<B>>, chunk_bytes: u64) -> Self {
        let mut chunked = Self { extents: Few::new(), chunks: Few::new() };
        let mut first = 0;
        for (extent, buffer) in extents.into_iter().zip(0..) {
            let (start, mut byte_offset) = (first * dtype.size(), extent.bytes.start);
            while byte_offset < extent.bytes.end {
                let end = extent.bytes.end.min(byte_offset - byte_offset % MIN_CHUNK_BYTES + chunk_bytes);
                let len = (end - byte_offset) / dtype.size();
                chunked.chunks.push(Chunk { buffer, buffer_bytes: extent.buffer_bytes, byte_offset, first, len });
                (first, byte_offset) = (first + len, end);
            }
            chunked.extents.push((start, extent));
        }
        chunked
    }

    /// Lets go of the buffers.
    pub fn clear(&mut self) {
        self.extents.clear();
        self.chunks.clear();
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    /// Where `bytes` of the storage lie: for each part, its distance from their start, its buffer and its bytes there.
    pub fn locate(&self, bytes: Range<u64>) -> impl Iterator<Item = (u64, &B, Range<u64>)> {
        let first = self.extents.partition_point(|&(start, _)| start <= bytes.start).saturating_sub(1);
        self.extents[first..].iter().take_while(move |&&(start, _)| start < bytes.end).map(move |(start, extent)| {
            let from = bytes.start.max(*start);
            let in_buffer = |at: u64| extent.bytes.end.min(at - start + extent.bytes.start);
            (from - bytes.start, &extent.buffer, in_buffer(from)..in_buffer(bytes.end))
        })
    }

    /// Whether `view` of this storage may share a byte with `other_view` of `other`, through a buffer that both use.
    pub fn overlaps(&self, view: &View, other: &Self, other_view: &View) -> bool {
        // Where parts meet is counted in our elements, which is exact if they are the smaller ones.
        let size = view.dtype.size();
        if size > other_view.dtype.size() {
            return other.overlaps(other_view, self, view);
        }
        let theirs = other.sorted_parts(other_view);
        self.sorted_parts(view).into_iter().any(|(buffer, bytes, origin)| {
            let first = theirs.partition_point(|(other, part, _)| (*other, part.end) <= (buffer, bytes.start));
            let mut met =
                theirs[first..].iter().take_while(|(other, part, _)| *other == buffer && part.start < bytes.end);
            let element = |byte: u64| (byte as i64 - origin) as u64 / size;
            met.any(|(_, part, other_origin)| {
                let shared = element(bytes.start.max(part.start))..element(bytes.end.min(part.end));
                view.overlaps_within(&shared, other_view, other_origin - origin)
            })
        })
    }

    /// The parts of buffers that `view` spans, each with the place that byte 0 of the storage would have there.
    fn sorted_parts(&self, view: &View) -> Vec<(&B, Range<u64>, i64)> {
        let (span, size) = (view.layout.span(), view.dtype.size());
        let with_origin = |(distance, buffer, bytes): (u64, _, Range<u64>)| {
            let origin = bytes.start as i64 - (span.start * size + distance) as i64;
            (buffer, bytes, origin)
        };
        let mut parts: Vec<_> = self.locate(span.start * size..span.end * size).map(with_origin).collect();
        parts.sort_by_key(|(buffer, bytes, _)| (*buffer, bytes.start));
        parts
    }
}

/// Numbers the regions that the storages of a call lie in.
///
/// Offsets count from where their region starts, so that one plan serves tensors anywhere in an engine's pool.
pub(super) struct Regions<'a, B> {
    pub numbered: Few<Region<&'a B>>,
    /// The numbers of all but the first [`SEARCHED_REGIONS`].
    later: BTreeMap<(&'a B, u64), usize>,
    starts: BTreeMap<(&'a B, u64), u64>,
}

impl<'a, B: Ord> Regions<'a, B> {
    /// With `whole_buffers`, each buffer is one region, so the planner sees all that is shared.
    pub fn new(storages: impl Iterator<Item = &'a Chunked<B>> + Clone, whole_buffers: bool) -> Self {
        let starts = if whole_buffers { BTreeMap::new() } else { region_starts(storages) };
        Self { numbered: Few::new(), later: BTreeMap::new(), starts }
    }

    /// The chunks of one of the storages, as the planner sees them.
    pub fn place(&mut self, storage: &'a Chunked<B>) -> Few<Chunk, 1> {
        let mut chunks = Few::from_slice(&storage.chunks);
        for chunk in &mut chunks {
            let Extent { buffer, bytes, .. } = &storage.extents[chunk.buffer as usize].1;
            let start = self.starts.get(&(buffer, bytes.start)).copied().unwrap_or(0);
            chunk.buffer = self.number(Region { buffer, start }) as u32;
            chunk.buffer_bytes -= start;
            chunk.byte_offset -= start;
        }
        chunks
    }

    fn number(&mut self, region: Region<&'a B>) -> usize {
        let next = self.numbered.len();
        let number = match self.numbered[..next.min(SEARCHED_REGIONS)].iter().position(|it| *it == region) {
            Some(number) => number,
            None if next < SEARCHED_REGIONS => next,
            None => *self.later.entry((region.buffer, region.start)).or_insert(next),
        };
        if number == next {
            self.numbered.push(region);
        }
        number
    }
}

/// For each of `regions`, the number of the first one in the same buffer.
pub(crate) fn sharers<B: Ord>(regions: &[Region<B>]) -> Vec<u32> {
    let mut firsts = BTreeMap::new();
    regions.iter().zip(0..).map(|(region, number)| *firsts.entry(&region.buffer).or_insert(number)).collect()
}

/// Where the region of each extent starts, unless all start at 0. If bindings in a buffer could meet, the planner must
/// know, so that buffer is one region.
fn region_starts<'a, B: Ord>(storages: impl Iterator<Item = &'a Chunked<B>> + Clone) -> BTreeMap<(&'a B, u64), u64> {
    let extents = storages.flat_map(|storage| &storage.extents).map(|(_, extent)| extent);
    let mut starts = BTreeMap::new();
    if extents.clone().all(|extent| extent.bytes.start < MIN_CHUNK_BYTES) {
        return starts;
    }
    let mut extents = Vec::from_iter(extents);
    extents.sort_by_key(|extent| (&extent.buffer, extent.bytes.start));
    let aligned = |extent: &Extent<B>| extent.bytes.start - extent.bytes.start % MIN_CHUNK_BYTES;
    for mates in extents.chunk_by(|a, b| a.buffer == b.buffer) {
        let crowded = mates.windows(2).any(|pair| aligned(pair[1]) < pair[0].bytes.end);
        starts.extend(
            mates.iter().map(|it| ((&it.buffer, it.bytes.start), aligned(if crowded { mates[0] } else { it }))),
        );
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_keeps_its_number_among_any_number_of_others() {
        let storage = |buffers: &str| {
            let extents = buffers.chars().map(|buffer| Extent { buffer, buffer_bytes: 256, bytes: 0..256 });
            Chunked::new(DType::U8, extents, 256)
        };
        let storages = [storage("fedcba"), storage("afgbc")];
        let mut regions = Regions::new(storages.iter(), false);
        let numbers = storages.each_ref().map(|it| Vec::from_iter(regions.place(it).iter().map(|chunk| chunk.buffer)));
        assert_eq!(numbers, [vec![0, 1, 2, 3, 4, 5], vec![5, 0, 6, 4, 3]]);
        assert_eq!(String::from_iter(regions.numbered.iter().map(|region| region.buffer)), "fedcbag");
    }
}
