//! The ten index operations, each lowered to a gather or a scatter.

use super::indexing::Indexing;
use super::lowered::Lowered;
use super::spec::{Types, check_index_type, resolve_dim};
use super::task::{Combine, Task, Update};
use super::window::plane;
use crate::layout::{Layout, PerDim, View};
use crate::{DType, Error, Result, Scalar};

/// The dimension that indices address, and how to read them.
///
/// A number converts into this; a negative one counts from the last dimension. By default an index below 0 is an error.
///
/// ```
/// use longstride::IndexDim;
///
/// let classes_with_padding_labels = IndexDim::from(1).ignore(-100);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct IndexDim {
    dim: isize,
    wrap: bool,
    ignore: Option<i64>,
}

impl IndexDim {
    /// Whether negative indices count from the end, as in NumPy and ONNX.
    pub fn wrap(self, wrap: bool) -> Self {
        Self { wrap, ..self }
    }

    /// Makes indices stored as `value` read zero and write nothing.
    pub fn ignore(self, value: i64) -> Self {
        Self { ignore: Some(value), ..self }
    }
}

impl From<isize> for IndexDim {
    fn from(dim: isize) -> Self {
        Self { dim, wrap: false, ignore: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum IndexOperation {
    Along { dim: IndexDim, list: bool, action: Action },
    Unpool { output_size: Vec<u64> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Read,
    Fill(Scalar),
    Add { alpha: Scalar },
    Write(Update),
}

pub(super) const SUM: Update = Update::Combine { combine: Combine::Sum, include_self: true };

impl Action {
    /// The update of a destination of type `dtype`, unless this only reads.
    fn update(self, name: &'static str, dtype: DType) -> Result<Option<Update>> {
        Ok(Some(match self {
            Self::Read => return Ok(None),
            Self::Fill(value) => Update::Fill(bits_of("value", value, dtype)?),
            Self::Add { alpha } if alpha.complex() == 1.0.into() => SUM,
            Self::Add { alpha } => Update::AddScaled { alpha: bits_of("alpha", alpha, dtype.accumulator(dtype))? },
            Self::Write(update) => {
                if let Update::Combine { combine: Combine::Amax | Combine::Amin, .. } = update {
                    Types::Ordered.check(name, dtype)?;
                }
                update
            }
        }))
    }
}

/// `value` as an element of type `dtype`. Rounding is allowed; wrapping, truncating and dropping a part are not.
fn bits_of(argument: &'static str, value: Scalar, dtype: DType) -> Result<u64> {
    let bits = value.to_bits(dtype);
    let stored = Scalar::from_bits(dtype, bits);
    let fits = match dtype.is_integral() {
        true => stored.integer() == value.integer() && stored.complex() == value.complex(),
        false => dtype.is_complex() || value.complex().im == 0.0,
    };
    if fits { Ok(bits) } else { Err(Error::invalid(argument, format!("{dtype} cannot hold {value}"))) }
}

impl IndexOperation {
    pub fn inputs(&self) -> &'static [&'static str] {
        match self {
            Self::Unpool { .. } => &["input", "indices"],
            Self::Along { action: Action::Read | Action::Fill(_), .. } => &["input", "index"],
            Self::Along { .. } => &["input", "index", "source"],
        }
    }

    pub fn lower(&self, name: &'static str, inputs: &[&View]) -> Result<Lowered> {
        let (dim, list, action) = match self {
            Self::Unpool { output_size } => return lower_unpool(name, output_size, inputs),
            &Self::Along { dim, list, action } => (dim, list, action),
        };
        let dtype = inputs[0].dtype;
        let update = action.update(name, dtype)?;
        let (indexing, views) = address(name, dim, list, inputs)?;
        if let Some(update) = update {
            let task = Task::Scatter(indexing, update);
            return Ok(Lowered { task, inputs: views, outputs: Vec::new(), task_shapes: Default::default() });
        }
        let index = &views[1].layout;
        let (given, like) = if list { (inputs[0], &views[0].layout) } else { (inputs[1], index) };
        let layout = Layout::dense_like(gathered_shape(given, &index.shape), like)?;
        let (task_shapes, outputs) = ([index.shape.clone()].into(), vec![("output", View { dtype, layout })]);
        Ok(Lowered { task: Task::Gather(indexing), inputs: views, outputs, task_shapes })
    }
}

/// Checks `[input, index]` or `[input, index, source]`, and returns them as a task sees them.
pub(super) fn address(
    operation: &'static str,
    IndexDim { dim, wrap, ignore }: IndexDim,
    list: bool,
    inputs: &[&View],
) -> Result<(Indexing, Vec<View>)> {
    let dim = resolve_dim("dim", &inputs[0].layout, dim)?;
    let mut views: Vec<View> = inputs.iter().map(|view| at_least_rank_1(view)).collect::<Result<_>>()?;
    let len = views[0].layout.shape[dim];
    check_index_type("index", views[1].dtype, len)?;
    if list { spread_list(&mut views, dim) } else { trim_to_index(&mut views, dim) }?;
    let index = &views[1].layout;
    if let Some(source) = views.get(2) {
        source.expect("source", inputs[0].dtype, &index.shape)?;
    }
    check_addressable("index", len, index)?;
    Ok((Indexing { operation, dims: dim..dim + 1, len, list, wrap, ignore }, views))
}

/// The shape in which the caller gets an element for each index. A single one has no dimension if `given` has none.
pub(super) fn gathered_shape<'a>(given: &View, index: &'a [u64]) -> &'a [u64] {
    if given.layout.rank() == 0 && index == [1] { &[] } else { index }
}

pub(super) fn at_least_rank_1(view: &View) -> Result<View> {
    let layout = if view.layout.rank() == 0 { view.layout.reshape(&[1])? } else { view.layout.clone() };
    Ok(View { layout, ..*view })
}

/// Lays the list `views[1]` along `dim`, and repeats it over the other dimensions of `views[0]`.
fn spread_list(views: &mut [View], dim: usize) -> Result<()> {
    let (mut shape, list) = (views[0].layout.shape.clone(), &views[1].layout);
    check_list("index", list)?;
    shape[dim] = list.len();
    let column: PerDim<u64> = (dim..shape.len()).map(|at| if at == dim { list.len() } else { 1 }).collect();
    views[1].layout = list.reshape(&column)?.broadcast(&shape)?;
    Ok(())
}

/// Cuts the input, outside `dim`, and the source down to the shape of the index, `views[1]`.
fn trim_to_index(views: &mut [View], dim: usize) -> Result<()> {
    let index = views[1].layout.shape.clone();
    for (view, (name, whole)) in views.iter_mut().step_by(2).zip([("input", Some(dim)), ("source", None)]) {
        let layout = &view.layout;
        let trimmed = (0..index.len()).filter(|&at| Some(at) != whole);
        if layout.rank() != index.len() || trimmed.clone().any(|at| index[at] > layout.shape[at]) {
            let aside = whole.map(|dim| format!(" outside dimension {dim}")).unwrap_or_default();
            let reason = format!("shape {index:?} must have the rank of {name}, {:?}, and fit it{aside}", layout.shape);
            return Err(Error::invalid("index", reason));
        }
        view.layout = trimmed.fold(layout.clone(), |layout, at| layout.narrow(at, 0..index[at]));
    }
    Ok(())
}

pub(crate) fn check_list(argument: &'static str, list: &Layout) -> Result<()> {
    if list.rank() != 1 {
        return Err(Error::invalid(argument, format!("it has shape {:?}, but must be a list", list.shape)));
    }
    Ok(())
}

pub(super) fn check_addressable(argument: &'static str, len: u64, index: &Layout) -> Result<()> {
    if len == 0 && !index.is_empty() {
        return Err(Error::invalid(argument, "it is not empty, but the dimension that it addresses is"));
    }
    Ok(())
}

fn lower_unpool(operation: &'static str, output_size: &[u64], inputs: &[&View]) -> Result<Lowered> {
    let (input, indices) = (&inputs[0].layout, inputs[1]);
    let batch = input.rank() - plane(&input.shape, "output_size", output_size.len(), &[])?.len();
    let layout = Layout::dense_like(&[&input.shape[..batch], output_size].concat(), input)?;
    let len = output_size.iter().product();
    check_index_type("indices", indices.dtype, len)?;
    indices.expect("indices", indices.dtype, &input.shape)?;
    check_addressable("index", len, input)?;
    let indexing = Indexing { operation, dims: batch..input.rank(), len, list: false, wrap: false, ignore: None };
    Ok(Lowered::new(Task::Scatter(indexing, Update::Unpool), inputs, &layout, &[("output", inputs[0].dtype)]))
}
