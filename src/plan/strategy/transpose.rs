//! Dispatches of `transpose.wgsl`, which explains boxes, runs, rows and slots.

use crate::kernel::{BoxSide, Param, Transpose, Traversal, VEC4, WORD, alignment};
use crate::plan::device::{Target, Work};
use crate::plan::ir::{Job, len};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Launch, Offer, Runs, Tile};
use std::iter::zip;

/// The banks of workgroup memory, each a word wide.
const BANKS: u64 = 32;

/// To find an element in the box, on the way in and on the way out.
const INSTRUCTIONS_PER_ELEMENT: f64 = 8.0;

pub fn offer(tile: &Tile) -> Option<Offer> {
    let fits = tile.job.is_fold() && tile.job.results() <= tile.target.tuning.dispatch_visits;
    let transposing = fits.then(|| Transposing::choose(tile.job, tile.target))??;
    Some(tile.offer(transposing.dispatch(tile)))
}

fn work(job: &Job) -> Work {
    let elements = job.results() as f64;
    Work {
        instructions: INSTRUCTIONS_PER_ELEMENT * elements,
        shared_words: 2.0 * elements,
        ..Work::streaming(job.bytes())
    }
}

struct Transposing {
    /// From the innermost in the output outwards.
    axes: Vec<BoxAxis>,
    /// Their numbers, in the order of the input and of the output.
    orders: [Vec<usize>; 2],
    sizes: [u64; 2],
}

#[derive(Clone, Copy)]
struct BoxAxis {
    len: u64,
    strides: [i64; 2],
    extent: u64,
}

const INPUT: usize = 0;
const OUTPUT: usize = 1;

impl Transposing {
    /// For a copy that transposes, or whose rows would be stored in small pieces.
    pub fn choose(job: &Job, target: &Target) -> Option<Self> {
        if !job.operator.describe().copies
            || job.results() < target.tuning.specialize_from
            || job.taps_per_result() != 1
        {
            return None;
        }
        let (x, y) = (job.x(), job.y());
        let describe = |axis: usize| BoxAxis {
            len: len(&job.axes[axis].results),
            strides: [x.strides[axis], y.strides[axis]],
            extent: 1,
        };
        let mut axes: Vec<BoxAxis> = (0..job.axes.len()).map(describe).filter(|axis| axis.len > 1).collect();
        axes.sort_by_key(|axis| axis.strides[OUTPUT].unsigned_abs());
        let mut orders = [(); 2].map(|()| Vec::from_iter(0..axes.len()));
        // Broadcast axes cost no traffic, so they go outside.
        orders[INPUT].sort_by_key(|&axis| axes[axis].strides[INPUT].unsigned_abs().wrapping_sub(1));
        let [row, _, ..] = axes[..] else { return None };
        let transposes = orders[INPUT][0] != 0 && row.strides[INPUT] != 0;
        let ragged = !(row.len * y.size()).is_multiple_of(VEC4);
        let mut transposing = Self { axes, orders, sizes: [x.size(), y.size()] };
        (row.strides[OUTPUT] == 1 && (transposes || ragged)).then(|| {
            transposing.grow(target.tuning.box_bytes.min(u64::from(target.workgroup_bytes) * (BANKS - 1) / BANKS));
            transposing
        })
    }

    /// Doubles the box on the side whose accesses are shorter, for as long as it fits `room` bytes.
    fn grow(&mut self, room: u64) {
        let mut sides = vec![INPUT, OUTPUT];
        while let Some(&side) = sides.iter().min_by_key(|&&side| self.reach(side)) {
            let grew = self.orders[side].iter().copied().find(|&axis| self.is_cut(axis)).is_some_and(|axis| {
                let BoxAxis { len, extent, .. } = self.axes[axis];
                // Taking all of an axis that is a little longer saves a box that would be nearly empty.
                let wanted = [if len <= 3 * extent { len } else { 2 * extent }, len.min(2 * extent), extent];
                let fitting = wanted.into_iter().find(|&wanted| {
                    self.axes[axis].extent = wanted;
                    self.input().slots * self.input().items * self.sizes[INPUT] <= room
                });
                fitting > Some(extent)
            });
            sides.retain(|&other| grew || other != side);
        }
    }

    fn is_cut(&self, axis: usize) -> bool {
        self.axes[axis].extent < self.axes[axis].len
    }

    /// The bytes of a side that lie close together in a box.
    fn reach(&self, side: usize) -> u64 {
        let whole = self.orders[side].iter().take_while(|&&axis| !self.is_cut(axis)).count();
        self.orders[side].iter().take(whole + 1).map(|&axis| self.axes[axis].extent).product::<u64>() * self.sizes[side]
    }

    /// The axes of a side's run, and those of its rows.
    fn split(&self, side: usize) -> (&[usize], &[usize]) {
        let nested = |pair: &&[usize]| {
            let (inner, outer) = (self.axes[pair[0]], self.axes[pair[1]]);
            !self.is_cut(pair[0]) && outer.strides[side] == inner.strides[side] * inner.len as i64
        };
        self.orders[side].split_at(1 + self.orders[side].windows(2).take_while(nested).count())
    }

    fn elements(&self, axes: &[usize]) -> u64 {
        axes.iter().map(|&axis| self.axes[axis].extent).product()
    }

    /// A run may start up to `skew` elements into its first slot.
    fn side(&self, side: usize, items: u64, skew: u64) -> BoxSide {
        let (run, rows) = self.split(side);
        let rows = Vec::from_iter(rows.iter().copied().filter(|&axis| self.axes[axis].extent > 1));
        let (len, row_slots) = (self.elements(run), (self.elements(run) + skew).div_ceil(items));
        BoxSide { slots: row_slots * self.elements(&rows), run: run.to_vec(), rows, len, items, row_slots }
    }

    fn input(&self) -> BoxSide {
        let (size, run) = (self.sizes[INPUT], self.elements(self.split(INPUT).0));
        self.side(INPUT, (run.next_power_of_two() * size).clamp(WORD, VEC4) / size, 0)
    }

    /// The distances between the starts of a side's runs, if boxes are `steps` apart.
    fn run_steps(&self, side: usize, steps: &[u64]) -> Vec<i64> {
        let (run, rows) = self.split(side);
        let between_boxes = run.iter().filter(|&&axis| self.is_cut(axis)).map(|&axis| (axis, steps[axis]));
        let moves = between_boxes.chain(rows.iter().map(|&axis| (axis, 1)));
        moves.map(|(axis, step)| self.axes[axis].strides[side] * step as i64).collect()
    }

    /// Between the elements of the box in workgroup memory, where the input's runs are padded to whole slots.
    fn held_strides(&self, input: &BoxSide) -> Vec<u64> {
        let mut strides = vec![0; self.axes.len()];
        for (axes, mut stride) in [(&input.run, 1), (&input.rows, input.row_slots * input.items)] {
            for &axis in axes {
                strides[axis] = stride;
                stride *= self.axes[axis].extent;
            }
        }
        strides
    }
}

impl Transposing {
    fn dispatch(&self, &Tile { job, bounds, target, .. }: &Tile) -> Dispatch {
        let (input, size) = (self.input(), self.sizes[OUTPUT]);
        let steps = Vec::from_iter(self.axes.iter().map(|axis| axis.extent));
        let run = self.split(OUTPUT).0;
        let (last, inner) = (run[run.len() - 1], self.elements(&run[..run.len() - 1]));
        let ends = [job.y().origin(&job.axes) - bounds[OUTPUT].base, (inner * self.axes[last].len) as i64];
        let unit = alignment(size, self.run_steps(OUTPUT, &steps).into_iter().chain(ends));
        let stores = Runs::in_units(size, unit);
        let (skewed, items) = (stores.ragged, stores.items);
        let output = self.side(OUTPUT, items, if skewed { items - 1 } else { 0 });

        let mut launch = Launch::new(job, target);
        let mut between = self.run_steps(INPUT, &steps);
        between.extend((input.row_slots > 1).then_some(input.items as i64));
        let stride = self.axes[input.run[0]].strides[INPUT];
        launch.access(job.x(), &bounds[INPUT], Runs { items: input.items, stride, ragged: true, steps: between });
        launch.access(job.y(), &bounds[OUTPUT], stores);
        let mut workgroups = 1;
        for (nth, (axis, step)) in zip(&self.axes, steps).enumerate() {
            workgroups *= axis.len.div_ceil(step);
            launch.params.set(format!("boxes{nth}"), Param::divisor(axis.len.div_ceil(step)));
            launch.params.set(format!("step{nth}"), Param::word(step));
            launch.params.set(format!("len{nth}"), Param::word(axis.len));
            launch.params.set(format!("x_axis{nth}"), Param::wrapping(axis.strides[INPUT]));
            launch.params.set(format!("y_axis{nth}"), Param::wrapping(axis.strides[OUTPUT]));
        }
        launch.params.set("workgroups", Param::word(workgroups));

        let held_strides = self.held_strides(&input);
        let words = input.slots * input.items * self.sizes[INPUT] / WORD;
        let between_slots = (held_strides[0] * items * self.sizes[INPUT] / WORD).max(1);
        let gap_shift = between_slots.is_multiple_of(2).then(|| between_slots.trailing_zeros().max(BANKS.ilog2()));
        let key = Transpose {
            workgroup: target.workgroup_for(words * WORD, target.tuning.workgroup),
            extents: self.axes.iter().map(|axis| axis.extent).collect(),
            words: words + gap_shift.map_or(0, |shift| words >> shift),
            input,
            output,
            held_strides,
            gap_shift,
            skewed,
        };
        launch.finish(Traversal::Transpose(key), Param::Absent, workgroups, work(job))
    }
}
