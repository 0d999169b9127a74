//! The intermediate form: every operation is one or more [`Job`]s, which are plain data and know no strategy.

mod axis;
mod cut;
mod derived;
mod index_job;
mod job;
mod map;
mod operand;
mod pattern;
mod simplify;
mod sort_job;
mod staged;
mod window;

pub(super) use axis::{Axis, AxisKind, Side};
pub(super) use cut::Cut;
pub(super) use index_job::IndexJob;
pub(super) use job::{FirstStage, Job, Status};
pub(super) use operand::{Operand, Storage};
pub(super) use pattern::{Bounds, Gradient, IndexAxis, Indexed, Pattern, Sorting, WindowCheck};
pub(super) use pattern::{OffsetCheck, Scanning, Segmenting};
pub(super) use sort_job::SortJob;
pub(super) use window::{Clipped, Windows, len};
