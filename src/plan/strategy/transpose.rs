//! Maps of one input, such as copies, through workgroup memory. A workgroup reads a *box* in the order of the input, and
//! writes it in the order of the output, so that neighbouring invocations access neighbouring memory on both sides.
//!
//! On each side, the box's innermost axes form a *row* of evenly spaced elements, and the other axes count the rows. An
//! invocation accesses a *run* of a row at once.
//!
//! ```text
//! input    [a b c d] [e f g h]          2 rows, in runs of 4
//! output   [a e] [b f] [c g] [d h]      4 rows, in runs of 2
//! ```
//!
//! On an H100, it is up to 34 times as fast as direct accesses where the two sides have different innermost axes, and up to 5
//! times where the output's rows are not whole vec4s.

use crate::kernel::{BoxDigit, BoxOrder, FastDivisor, Kind, Role, Transpose, Traversal, VEC4, WORD};
use crate::kernel::{alignment, uniform, word, wrapping};
use crate::plan::device::{Target, Work};
use crate::plan::ir::{Job, len};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Launch, Offer, Runs, Tile};

/// The banks of workgroup memory on most GPUs, each a word wide.
const BANKS: u64 = 32;

/// To find an element in the box, on the way in and on the way out.
const INSTRUCTIONS_PER_ELEMENT: f64 = 8.0;

/// The two sides, as indices into pairs.
const INPUT: usize = 0;
const OUTPUT: usize = 1;

uniform! {
    struct TransposeParams {
        pub axes: Vec<AxisParams>,
        pub boxes_along: Vec<FastDivisor>,
        pub boxes: u32,
    }
}

uniform! {
    struct AxisParams {
        pub len: u32,
        pub x_stride: u32,
        pub y_stride: u32,
    }
}

pub fn offer(tile: &Tile) -> Option<Offer> {
    let (job, tuning) = (tile.job, &tile.target.tuning);
    let can_unroll = tile.target.most_taps_through(&job.operator.formulas) >= VEC4 / job.y().size();
    if !maps_one_input(job)
        || !can_unroll
        || !(tuning.specialize_from..=tuning.dispatch_visits).contains(&job.results())
    {
        return None;
    }
    let mut shape = BoxShape::single_element(job);
    if !shape.is_worthwhile() {
        return None;
    }
    // Some of workgroup memory is left for gaps.
    shape.grow(tuning.box_bytes.min(u64::from(tile.target.workgroup_bytes) * (BANKS - 1) / BANKS));
    Some(tile.offer(shape.dispatch(tile)))
}

/// Whether each element of one output comes from an element of another tensor, and from nothing else.
fn maps_one_input(job: &Job) -> bool {
    let uses_position = job.operator.formulas.before.as_ref().is_some_and(|formula| formula.uses_position());
    let has_roles = job.operands.iter().map(|operand| operand.role).eq([Role::Input(0), Role::Output(0)]);
    job.operator.kind == Kind::Map && has_roles && !uses_position && job.overwriter_of(job.x()).is_none()
}

fn work(job: &Job) -> Work {
    let elements = job.results() as f64;
    Work {
        instructions: (INSTRUCTIONS_PER_ELEMENT + job.operator.formulas.instructions() as f64) * elements,
        shared_words: 2.0 * elements,
        ..Work::streaming(job.bytes())
    }
}

struct BoxShape {
    /// From the innermost in the output outwards.
    axes: Vec<BoxAxis>,
    /// For each side, the numbers of the axes from its innermost outwards, and the bytes of an element.
    orders: [Vec<usize>; 2],
    sizes: [u64; 2],
}

#[derive(Clone, Copy)]
struct BoxAxis {
    /// The length of the tile, and that of the box.
    len: u64,
    extent: u64,
    strides: [i64; 2],
}

impl BoxShape {
    fn single_element(job: &Job) -> Self {
        let (x, y) = (job.x(), job.y());
        let describe = |axis: usize| BoxAxis {
            len: len(&job.axes[axis].results),
            extent: 1,
            strides: [x.strides[axis], y.strides[axis]],
        };
        let mut axes = Vec::from_iter((0..job.axes.len()).map(describe).filter(|axis| axis.len > 1));
        axes.sort_by_key(|axis| axis.strides[OUTPUT].abs());
        let output_order = Vec::from_iter(0..axes.len());
        let mut input_order = output_order.clone();
        // Broadcast axes cost no traffic, so they go outside.
        input_order.sort_by_key(|&axis| (axes[axis].strides[INPUT] == 0, axes[axis].strides[INPUT].abs()));
        Self { axes, orders: [input_order, output_order], sizes: [x.size(), y.size()] }
    }

    /// Whether the output has contiguous rows, which [`map`](super::fold::map) would load or store in small pieces.
    fn is_worthwhile(&self) -> bool {
        let [row, _, ..] = self.axes[..] else { return false };
        let transposes = self.orders[INPUT][0] != 0 && row.strides[INPUT] != 0;
        let ragged = !(row.len * self.sizes[OUTPUT]).is_multiple_of(VEC4);
        row.strides[OUTPUT] == 1 && (transposes || ragged)
    }

    /// Doubles the box on the side where less of it lies together, for as long as it fits `room` bytes.
    fn grow(&mut self, room: u64) {
        let mut sides = vec![INPUT, OUTPUT];
        while let Some(&side) = sides.iter().min_by_key(|&&side| self.bytes_together(side)) {
            if !self.double(side, room) {
                sides.retain(|&other| other != side);
            }
        }
    }

    /// Lengthens a side's innermost axis that is still cut, and says whether it could.
    fn double(&mut self, side: usize, room: u64) -> bool {
        let Some(&axis) = self.orders[side].iter().find(|&&axis| self.is_cut(axis)) else { return false };
        let BoxAxis { len, extent, .. } = self.axes[axis];
        // Taking all of an axis that is a little longer saves a box that would be nearly empty.
        let whole = (len <= 3 * extent).then_some(len);
        for wanted in whole.into_iter().chain([len.min(2 * extent)]) {
            self.axes[axis].extent = wanted;
            if self.held_bytes() <= room {
                return true;
            }
        }
        self.axes[axis].extent = extent;
        false
    }

    fn is_cut(&self, axis: usize) -> bool {
        self.axes[axis].extent < self.axes[axis].len
    }

    fn elements(&self, axes: &[usize]) -> u64 {
        axes.iter().map(|&axis| self.axes[axis].extent).product()
    }

    /// The bytes of a side up to and including its first axis that is cut.
    fn bytes_together(&self, side: usize) -> u64 {
        let order = &self.orders[side];
        let end = order.iter().position(|&axis| self.is_cut(axis)).map_or(order.len(), |cut| cut + 1);
        self.elements(&order[..end]) * self.sizes[side]
    }

    /// The axes that form a row of a side, and those that count its rows.
    fn row_axes(&self, side: usize) -> (&[usize], &[usize]) {
        let continues = |pair: &&[usize]| {
            let (inner, outer) = (self.axes[pair[0]], self.axes[pair[1]]);
            !self.is_cut(pair[0]) && outer.strides[side] == inner.strides[side] * inner.len as i64
        };
        self.orders[side].split_at(1 + self.orders[side].windows(2).take_while(continues).count())
    }

    /// The elements of a run of the input, which is from a word to a vec4.
    fn input_items(&self) -> u64 {
        let (size, row_len) = (self.sizes[INPUT], self.elements(self.row_axes(INPUT).0));
        (row_len.next_power_of_two() * size).clamp(WORD, VEC4) / size
    }

    /// Workgroup memory holds the rows of the input, each padded to this many elements so that it is whole runs.
    fn held_row_len(&self) -> u64 {
        self.elements(self.row_axes(INPUT).0).next_multiple_of(self.input_items())
    }

    fn held_bytes(&self) -> u64 {
        self.held_row_len() * self.elements(self.row_axes(INPUT).1) * self.sizes[INPUT]
    }

    fn held_stride(&self, axis: usize) -> u64 {
        if self.axes[axis].extent == 1 {
            return 0;
        }
        let (in_row, of_row) = self.row_axes(INPUT);
        let (axes, unit) = if in_row.contains(&axis) { (in_row, 1) } else { (of_row, self.held_row_len()) };
        unit * self.elements(&axes[..axes.iter().take_while(|&&inner| inner != axis).count()])
    }

    /// The distances between the starts of a side's rows, within a box and from one box to the next.
    fn row_steps(&self, side: usize) -> Vec<i64> {
        let (in_row, of_row) = self.row_axes(side);
        let cut = in_row.iter().filter(|&&axis| self.is_cut(axis)).map(|&axis| self.axes[axis]);
        let between_boxes = cut.map(|axis| axis.strides[side] * axis.extent as i64);
        between_boxes.chain(of_row.iter().map(|&axis| self.axes[axis].strides[side])).collect()
    }

    fn dispatch(&self, &Tile { job, bounds, target, .. }: &Tile) -> Dispatch {
        let stores = self.stores(job.y().origin(&job.axes) - bounds[OUTPUT].base);
        let key = self.key(&stores, target);
        let mut steps = self.row_steps(INPUT);
        steps.extend((key.input.row_runs > 1).then_some(key.input.items as i64));
        let stride = self.axes[self.orders[INPUT][0]].strides[INPUT];

        let mut launch = Launch::new(job, target);
        launch.access(job.x(), &bounds[INPUT], Runs { items: key.input.items, stride, ragged: true, steps });
        launch.access(job.y(), &bounds[OUTPUT], stores);

        let boxes_along = self.axes.iter().map(|axis| axis.len.div_ceil(axis.extent));
        let boxes = boxes_along.clone().product();
        let describe = |&BoxAxis { len, strides: [x, y], .. }: &BoxAxis| AxisParams {
            len: word(len),
            x_stride: wrapping(x),
            y_stride: wrapping(y),
        };
        let params = TransposeParams {
            axes: self.axes.iter().map(describe).collect(),
            boxes_along: boxes_along.map(FastDivisor).collect(),
            boxes: word(boxes),
        };
        launch.finish(Traversal::Transpose(key), params, boxes, work(job))
    }

    /// The widest runs to which both ends of every row are aligned, in an output that starts at `origin`.
    fn stores(&self, origin: i64) -> Runs {
        let uncut_row: u64 = self.row_axes(OUTPUT).0.iter().map(|&axis| self.axes[axis].len).product();
        let ends = self.row_steps(OUTPUT).into_iter().chain([origin, uncut_row as i64]);
        Runs::in_units(self.sizes[OUTPUT], alignment(self.sizes[OUTPUT], ends))
    }

    fn key(&self, stores: &Runs, target: &Target) -> Transpose {
        let (size, words) = (self.sizes[INPUT], self.held_bytes() / WORD);
        let workgroup = target.workgroup_for(words * WORD, target.tuning.workgroup);
        let input = self.order(INPUT, self.input_items(), 0);
        // Neighbouring invocations read words of the box that are this far apart. At an even distance, they would use
        // only some of the banks. Gaps make that up to 2.3 times as fast on an H100.
        let apart = (self.held_stride(0) * stores.items * size / WORD).max(1);
        let gaps = apart.is_multiple_of(2);
        let gap_shift = apart.trailing_zeros().max(BANKS.ilog2());
        Transpose {
            workgroup,
            extents: self.axes.iter().map(|axis| axis.extent).collect(),
            loads: input.runs.div_ceil(workgroup),
            run_words: input.items * size / WORD,
            pairs: size > WORD,
            input,
            output: self.order(OUTPUT, stores.items, if stores.ragged { stores.items - 1 } else { 0 }),
            words: if gaps { words + (words >> gap_shift) } else { words },
            gaps,
            gap_shift,
            skewed: stores.ragged,
        }
    }

    /// For a side whose rows may start up to `skew` elements into their first run of so many `items`.
    fn order(&self, side: usize, items: u64, skew: u64) -> BoxOrder {
        let (in_row, of_row) = self.row_axes(side);
        let row_len = self.elements(in_row);
        let row_runs = (row_len + skew).div_ceil(items);
        BoxOrder {
            in_row: self.digits(in_row).collect(),
            of_row: self.digits(of_row).filter(|digit| digit.extent > 1).collect(),
            row_len,
            items,
            row_runs,
            runs: row_runs * self.elements(of_row),
        }
    }

    fn digits(&self, axes: &[usize]) -> impl Iterator<Item = BoxDigit> {
        axes.iter().enumerate().map(|(place, &axis)| BoxDigit {
            axis,
            unit: self.elements(&axes[..place]),
            extent: self.axes[axis].extent,
            held_stride: self.held_stride(axis),
        })
    }
}
