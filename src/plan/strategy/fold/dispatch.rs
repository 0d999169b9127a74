//! Turns the choices for a tile into the key and the parameters of `fold.wgsl`.

use std::iter::zip;

use super::axes::{Axes, ResultAxis, TapAxis};
use super::cost;
use super::microtile::Microtile;
use super::team::Teams;
use crate::kernel::{Bits, CountDivisor, FastDivisor, Fold, FoldWindow, Loading, Operator, Rule, Strides, Traversal};
use crate::kernel::{Role, Tapped, VEC4, uniform, word, wrapping};
use crate::op::IndexForm;
use crate::plan::device::{Target, Work};
use crate::plan::ir::{Axis, Job, Operand, Side, Windows, len};
use crate::plan::output::Dispatch;
use crate::plan::tile::{Bound, Launch, Runs, Tile};

uniform! {
    /// Those that count invocations and microtiles are as [`Teams`] has them.
    struct FoldParams {
        pub result_axes: Vec<ResultAxisParams>,
        pub tap_axes: Vec<TapAxisParams>,
        /// One for each of the key's windows.
        pub windows: Vec<WindowParams>,
        pub vectors_along: Vec<FastDivisor>,
        pub microtiles_along: Vec<FastDivisor>,
        /// The position of the tile's first tap.
        pub position: Bits,
        pub team_size: FastDivisor,
        pub teams_per_workgroup: FastDivisor,
        pub workgroups_per_split: FastDivisor,
        pub vectors: u32,
        pub microtiles: u32,
        pub microtiles_per_split: u32,
        pub splits: FastDivisor,
        pub vectors_per_team: u32,
        /// The distance in the output between the states of one split and those of the next.
        pub split_stride: u32,
    }
}

uniform! {
    struct ResultAxisParams {
        pub len: u32,
        pub strides: Strides,
        pub position_stride: Bits,
    }
}

uniform! {
    /// Strides lead to the next tap, and pitches to the next coordinate. They differ in a dilated window.
    struct TapAxisParams {
        pub len: u32,
        pub stride: u32,
        /// Those of all operands, for a kernel with a formula.
        pub strides: Option<Strides>,
        pub pitch: u32,
        pub position_stride: Bits,
        pub position_pitch: Bits,
    }
}

uniform! {
    /// The [`Clipped`](crate::plan::ir::Clipped) windows along one axis, for `lib/window.wgsl`.
    pub struct WindowParams {
        /// The coordinates that the tile has.
        pub inputs: u32,
        pub origin: u32,
        pub stride: u32,
        pub span: u32,
        pub dilation: FastDivisor,
        /// If they are not evenly spaced, window `n` starts at `origin + (lead + n * distance) / parts`.
        pub lead: Bits,
        pub distance: Bits,
        pub parts: CountDivisor,
        /// `distance % parts`. Then that and `lead` as fractions of `parts`, in units of 2^-32.
        pub rest: Bits,
        pub rest_fraction: u32,
        pub lead_fraction: u32,
    }
}

/// How one tile is folded.
pub struct Folding {
    pub axes: Axes,
    pub microtile: Microtile,
    pub teams: Teams,
}

impl Folding {
    pub fn choose(job: &Job, target: &Target) -> Self {
        let mut axes = Axes::of(job);
        let microtile = Microtile::choose(job, &mut axes, target);
        let teams = Teams::choose(job, &axes, &microtile, target);
        Self { axes, microtile, teams }
    }

    pub fn work(&self, job: &Job) -> Work {
        let Microtile { loading, items, run, .. } = self.microtile;
        let storing = |y: &Operand| {
            // Where a microtile is transposed in registers, neighbouring invocations store to different rows.
            let transposed =
                y.side == Side::Taps && loading == Loading::Columns && self.loading(job, y) == Loading::Rows;
            cost::of_stores(job, y, &self.runs(job, y), transposed && items > 1)
        };
        job.outputs().map(storing).fold(cost::of_microtiles(job, items * run), |all, work| all + work)
    }

    pub fn dispatch(
        &self,
        &Tile { job, bounds, target, .. }: &Tile,
        traversal: impl FnOnce(Fold) -> Traversal,
    ) -> Dispatch {
        let mut launch = Launch::new(job, target);
        let needed =
            bounds.iter().filter(|bound| bound.through.is_none()).map(|bound| bound.chunks.len()).sum::<usize>();
        let mut spare = (target.storage_bindings as usize).saturating_sub(needed + usize::from(job.status.is_some()));
        for (operand, bound) in zip(&job.operands, bounds) {
            let overwrites = bounds.iter().any(|input| input.through == Some(operand.role));
            let bind = if overwrites { Launch::update } else { Launch::access };
            let runs = self.runs(job, operand);
            let adjacent_taps = runs.stride == 1 && matches!(operand.role, Role::Applied(_));
            bind(&mut launch, operand, bound, runs);
            if adjacent_taps {
                launch.add_twin(operand, bound, &mut spare);
            }
        }
        let workgroups = self.teams.workgroups_per_split() * self.teams.splits;
        launch.finish(traversal(self.key(job, bounds)), self.params(job), workgroups, self.work(job))
    }

    /// The microtile suits the first operand. Any other is accessed along the side on which its elements are adjacent.
    fn loading(&self, job: &Job, operand: &Operand) -> Loading {
        let Microtile { loading, items, run, .. } = self.microtile;
        if job.operator.formulas.before.is_none() || (loading == Loading::Dense && operand.strides == job.x().strides) {
            loading
        } else if items == 1 || (run > 1 && self.axes.taps[0].stride(operand) == 1) {
            Loading::Rows
        } else {
            Loading::Columns
        }
    }

    fn tapped(&self, job: &Job, bounds: &[Bound], operand: &Operand) -> Tapped {
        let Microtile { items, run, generic, .. } = self.microtile;
        let has_formula = job.operator.formulas.before.is_some();
        Tapped {
            name: operand.role,
            loading: self.loading(job, operand),
            repeats_items: has_formula && items > 1 && self.axes.results[0].stride(operand) == 0,
            repeats_taps: has_formula && run > 1 && self.axes.taps[0].stride(operand) == 0,
            one_per_result: has_formula && !generic && self.axes.taps.iter().all(|axis| axis.stride(operand) == 0),
            in_step: self.axes.skewed && self.is_in_step(job, bounds, operand),
        }
    }

    fn is_in_step(&self, job: &Job, bounds: &[Bound], operand: &Operand) -> bool {
        let places = |operand: &Operand| {
            let origin = operand.origin(&job.axes) - bounds[job.place_of(operand.role)].base;
            let steps = self.axes.results.iter().map(|axis| axis.stride(operand)).chain([origin]);
            Vec::from_iter(steps.map(|step| step.rem_euclid(self.microtile.run as i64)))
        };
        self.axes.taps[0].stride(operand) == 1 && places(operand) == places(job.operand(Role::Applied(0)))
    }

    /// The runs in which the kernel accesses `operand`.
    pub fn runs(&self, job: &Job, operand: &Operand) -> Runs {
        let Microtile { items, run, .. } = self.microtile;
        let Axes { results, taps, skewed } = &self.axes;
        if self.microtile.staged && operand.role == Role::Applied(0) {
            let items = VEC4 / operand.size();
            return Runs { items, stride: 1, ragged: !job.visits().is_multiple_of(items), steps: Vec::new() };
        }
        let (item_stride, tap_stride) = (results[0].stride(operand), taps[0].stride(operand));

        // The distances between microtiles, along each axis that has several.
        let mut steps = Vec::new();
        steps.extend((results[0].len > items).then_some(items as i64 * item_stride));
        steps.extend((taps[0].len > run).then_some(run as i64 * tap_stride));
        steps.extend(skewed.then_some(tap_stride));
        steps.extend(results[1..].iter().filter(|axis| axis.len > 1).map(|axis| axis.stride(operand)));
        steps.extend(taps[1..].iter().filter(|axis| axis.len > 1).map(|axis| axis.stride(operand)));
        steps.extend(taps.iter().filter(|axis| axis.window.is_some()).map(|axis| axis.pitch(operand)));

        let mut ragged = self.ragged_items();
        let (items, stride) = match (operand.side, self.loading(job, operand)) {
            (Side::Results, _) => (items, item_stride),
            (Side::Taps, Loading::Dense) => (items * run, 1),
            (Side::Taps, Loading::Rows) => {
                steps.extend((items > 1).then_some(item_stride));
                ragged = self.ragged_runs() || *skewed;
                (run, tap_stride)
            }
            (Side::Taps, Loading::Columns) => {
                steps.extend((run > 1).then_some(tap_stride));
                (items, item_stride)
            }
        };
        Runs { items, stride, ragged, steps }
    }

    fn ragged_items(&self) -> bool {
        !self.axes.results[0].len.is_multiple_of(self.microtile.items)
    }

    pub fn ragged_runs(&self) -> bool {
        let (row, run) = (self.axes.taps[0], self.microtile.run);
        run > 1 && !self.axes.skewed && (row.window.is_some() || !row.len.is_multiple_of(run))
    }

    fn key(&self, job: &Job, bounds: &[Bound]) -> Fold {
        let Microtile { loading, items, run, columns, adjacent_teammates, generic, staged } = self.microtile;
        let Teams { workgroup, teamwork, microtiles, .. } = self.teams;
        let Axes { results, taps, skewed } = &self.axes;
        let window = |(tap_axis, tap): (usize, &TapAxis)| {
            let rule = tap.window?.rule;
            Some(FoldWindow::new(rule, tap_axis, results.iter().position(|result| result.axis == tap.axis)?))
        };
        let dense_items = if loading == Loading::Dense { 0..items } else { 0..0 };
        let dense_place = |item: u64, tap: u64| (item / columns * run + tap) * columns + item % columns;
        let windowed = taps.iter().any(|tap| tap.window.is_some());
        let ragged_runs = self.ragged_runs();
        // Whole microtiles can be counted off only if no ragged one comes between them.
        let whole_first = !windowed && (!ragged_runs || taps.len() == 1);
        let whole_unroll = self.teams.whole_unroll(ragged_runs).filter(|_| whole_first);
        let is_tapped = |operand: &&Operand| matches!(operand.role, Role::Input(_) | Role::Partials | Role::Applied(_));
        let tapped = job.operands.iter().filter(is_tapped);
        Fold {
            workgroup,
            tapped: tapped.map(|operand| self.tapped(job, bounds, operand)).collect(),
            items,
            run,
            dense_places: dense_items.map(|item| (0..run).map(|tap| dense_place(item, tap)).collect()).collect(),
            unroll: if whole_unroll.is_some() { 1 } else { self.teams.unroll },
            whole_unroll: whole_unroll.unwrap_or(0),
            result_rank: results.len(),
            tap_rank: taps.len(),
            windows: taps.iter().enumerate().filter_map(window).collect(),
            windowed,
            ragged_items: self.ragged_items(),
            ragged_runs,
            skewed: *skewed,
            staged,
            one_microtile: microtiles == 1 && !(generic && teamwork),
            teamwork,
            adjacent_teammates: adjacent_teammates && teamwork,
        }
    }

    fn params(&self, job: &Job) -> FoldParams {
        let Self { axes, microtile, teams } = self;
        let windows = axes.taps.iter().filter_map(|tap| job.axes[tap.axis?].windows());
        FoldParams {
            result_axes: axes.results.iter().map(|axis| result_axis(job, axis)).collect(),
            tap_axes: axes.taps.iter().map(|axis| tap_axis(job, axis)).collect(),
            windows: windows.map(|windows| window_params(&job.operator, &windows)).collect(),
            vectors_along: axes.vectors(microtile.items).map(FastDivisor).collect(),
            microtiles_along: axes.microtiles(microtile.run).map(FastDivisor).collect(),
            position: job.operator.count(first_position(job)),
            team_size: FastDivisor(teams.size),
            teams_per_workgroup: FastDivisor(teams.per_workgroup),
            workgroups_per_split: FastDivisor(teams.workgroups_per_split()),
            vectors: word(teams.vectors),
            microtiles: word(teams.microtiles),
            microtiles_per_split: word(teams.per_split),
            splits: FastDivisor(teams.splits),
            vectors_per_team: word(teams.vectors_per_team),
            split_stride: word(job.results()),
        }
    }
}

fn first_position(job: &Job) -> u64 {
    let first_tap = |axis: &Axis| match axis.clipped() {
        Some(window) if job.position_form == IndexForm::Window => window.skipped,
        _ => axis.range(Side::Taps).start,
    };
    job.position + job.axes.iter().map(|axis| first_tap(axis) * axis.position_stride).sum::<u64>()
}

fn result_axis(job: &Job, result: &ResultAxis) -> ResultAxisParams {
    let position_stride = result.axis.filter(|_| !result.windowed).map_or(0, |axis| job.axes[axis].position_stride);
    ResultAxisParams {
        len: word(result.len),
        strides: Strides(job.operands.iter().map(|operand| (operand.role, result.stride(operand))).collect()),
        position_stride: job.operator.count(position_stride),
    }
}

fn tap_axis(job: &Job, tap: &TapAxis) -> TapAxisParams {
    let position_pitch = tap.axis.map_or(0, |axis| job.axes[axis].position_stride);
    // A position in a window counts taps, not coordinates.
    let spacing = if job.position_form == IndexForm::Window { 1 } else { tap.dilation() };
    TapAxisParams {
        len: word(tap.len),
        stride: wrapping(tap.stride(job.x())),
        strides: job
            .operator
            .formulas
            .before
            .as_ref()
            .map(|_| Strides(job.operands.iter().map(|it| (it.role, tap.stride(it))).collect())),
        pitch: wrapping(tap.pitch(job.x())),
        position_stride: job.operator.count(position_pitch * spacing),
        position_pitch: job.operator.count(position_pitch),
    }
}

pub fn window_params(operator: &Operator, windows: &Windows) -> WindowParams {
    let clipped = windows.clipped();
    let (lead, distance, parts) =
        if clipped.rule == Rule::Sliding { (0, 0, 1) } else { (windows.lead(), windows.shape.stride, windows.parts) };
    let fraction = |part: u64| ((u128::from(part) << 32) / u128::from(parts)) as u32;
    WindowParams {
        inputs: word(len(&windows.inputs)),
        origin: wrapping(clipped.origin as i64),
        stride: wrapping(clipped.stride as i64),
        span: word(clipped.span()),
        dilation: FastDivisor(clipped.dilation),
        lead: operator.count(lead),
        distance: operator.count(distance),
        parts: operator.divisor(parts),
        rest: operator.count(distance % parts),
        rest_fraction: fraction(distance % parts),
        lead_fraction: fraction(lead),
    }
}
