//! A normalisation before it meets its operands, and which of those it has.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::options::{LossOptions, LossReduction, NormOptions, SoftmaxOptions};
use super::task::Part;
use crate::layout::Few;
use crate::op::expr::Listing;
use crate::op::reduce::Dims;
use crate::op::spec::TensorSpec;
use crate::{Error, Result};

/// The bindings that every GPU has.
const BINDINGS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::op) struct NormalizeOperation {
    pub(super) family: Family,
    pub(super) before: Option<Listing>,
    pub(super) after: Option<Listing>,
    /// For a backward pass, the input of the forward one.
    pub(super) backward_of: Option<TensorSpec>,
    /// The names of its inputs, which every call needs.
    pub names: Few<&'static str, BINDINGS>,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::op) enum Family {
    Softmax {
        log: bool,
        options: SoftmaxOptions,
    },
    Norm(Norm, NormOptions),
    CrossEntropy(LossOptions),
    /// The backward pass of `amax` or `amin`.
    Extreme(Dims),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::op) enum Norm {
    Layer { dims: usize },
    Rms { dims: usize },
    Group { groups: u64 },
    Batch,
    Inference,
}

impl NormalizeOperation {
    pub fn new(family: Family) -> Self {
        Self { family, before: None, after: None, backward_of: None, names: Few::new() }.with_names()
    }

    /// Lists the names of the inputs, after those have changed.
    fn with_names(self) -> Self {
        Self { names: self.inputs().into_iter().map(Part::name).collect(), ..self }
    }

    /// Whether an expression can be put before or after it.
    pub fn takes_expressions(&self) -> bool {
        self.backward_of.is_none() && matches!(self.family, Family::Softmax { .. } | Family::Norm(..))
    }

    pub fn of(self, before: Listing) -> Result<Self> {
        if self.before.is_some() {
            return Err(Error::invalid("expression", "the operation has one before it already"));
        }
        Self { before: Some(before), ..self }.with_names().within_bindings()
    }

    pub fn then(self, after: Listing) -> Result<Self> {
        if self.after.is_some() {
            return Err(Error::invalid("expression", "the operation has one after it already"));
        }
        Self { after: Some(after), ..self }.with_names().within_bindings()
    }

    /// The pass that applies the statistics binds all inputs, two statistics and the elementwise outputs.
    fn within_bindings(self) -> Result<Self> {
        let computed = if matches!(self.family, Family::Norm(Norm::Inference, _)) { 0 } else { 2 };
        let limit = BINDINGS - computed - self.outputs().into_iter().filter(|part| part.is_elementwise()).count();
        if self.names.len() > limit {
            let what = format!("the number of this normalisation's inputs, {:?},", self.names);
            return Err(Error::TooLarge { what, limit: limit as u64 });
        }
        Ok(self)
    }

    pub fn backward(&self, name: &str, input: &TensorSpec) -> Result<Self> {
        let lacks = match self.family {
            _ if self.backward_of.is_some() => "is a backward pass, and has none of its own",
            _ if self.before.is_some() || self.after.is_some() => "has no backward pass with an expression",
            Family::Norm(_, NormOptions { argument: true, .. }) => "has no backward pass if it returns its argument",
            Family::Norm(Norm::Inference, _) | Family::Softmax { .. } | Family::Extreme(_) => "",
            _ if self.saved().iter().all(|part| self.outputs().contains(part)) => "",
            _ => "needs its statistics to have a backward pass",
        };
        if !lacks.is_empty() {
            return Err(Error::invalid("operation", format!("{name} {lacks}")));
        }
        Ok(Self { backward_of: Some(input.clone()), ..self.clone() }.with_names())
    }

    /// What the backward pass needs of the forward one's outputs.
    fn saved(&self) -> &'static [Part] {
        match self.family {
            Family::Softmax { .. } | Family::Extreme(_) => &[Part::Output],
            Family::Norm(Norm::Inference, _) => &[],
            Family::Norm(Norm::Rms { .. }, _) => &[Part::Deviation],
            Family::Norm(..) => &[Part::Mean, Part::Deviation],
            Family::CrossEntropy(LossOptions { reduction: LossReduction::Mean, .. }) => {
                &[Part::Peak, Part::Scale, Part::Total]
            }
            Family::CrossEntropy(_) => &[Part::Peak, Part::Scale],
        }
    }

    pub(super) fn inputs(&self) -> Vec<Part> {
        let backward = self.backward_of.is_some();
        if backward && matches!(self.family, Family::Softmax { .. }) {
            return vec![Part::Grad, Part::Output];
        }
        let mut parts = Vec::from_iter(backward.then_some(Part::Grad));
        parts.extend((0..self.before.as_ref().map_or(1, Listing::inputs)).map(Part::Input));
        match self.family {
            Family::Softmax { options, .. } => parts.extend(options.mask.then_some(Part::Mask)),
            Family::Norm(norm, NormOptions { weight, bias, .. }) => {
                let given = norm == Norm::Inference;
                parts.extend(those([
                    (given, Part::Mean),
                    (given, Part::Variance),
                    (weight, Part::Weight),
                    (bias, Part::Bias),
                ]));
            }
            Family::CrossEntropy(options) => {
                parts.extend(those([(true, Part::Target), (options.weight, Part::Weight)]))
            }
            Family::Extreme(_) => {}
        }
        parts.extend((1..self.after.as_ref().map_or(0, Listing::inputs)).map(Part::Extra));
        parts.extend(self.saved().iter().filter(|_| backward));
        parts
    }

    pub(super) fn outputs(&self) -> Vec<Part> {
        let saved_if = |wanted: bool| self.saved().iter().copied().filter(move |_| wanted);
        match (&self.family, self.backward_of.is_some()) {
            (Family::Norm(_, NormOptions { weight, bias, .. }), true) => {
                those([(true, Part::GradInput), (*weight, Part::GradWeight), (*bias, Part::GradBias)]).collect()
            }
            (_, true) => vec![Part::GradInput],
            (Family::Norm(norm, NormOptions { statistics, argument, .. }), false) => {
                let variance = (*statistics && *norm == Norm::Batch).then_some(Part::Variance);
                those([(true, Part::Output), (*argument, Part::Argument)])
                    .chain(saved_if(*statistics))
                    .chain(variance)
                    .collect()
            }
            (Family::CrossEntropy(options), false) => {
                [Part::Loss].into_iter().chain(saved_if(options.statistics)).collect()
            }
            (_, false) => vec![Part::Output],
        }
    }

    /// [`Operation::inputs`](crate::Operation::inputs) outlives its operation, so each list is kept once. The limit on
    /// inputs leaves a few hundred lists at most.
    pub fn lasting_input_names(&self) -> &'static [&'static str] {
        static LISTS: Mutex<BTreeSet<&'static [&'static str]>> = Mutex::new(BTreeSet::new());
        let mut lists = LISTS.lock();
        lists.get(&self.names[..]).copied().unwrap_or_else(|| {
            let kept = &*self.names.to_vec().leak();
            lists.insert(kept);
            kept
        })
    }
}

/// The parts whose conditions hold.
fn those<const N: usize>(parts: [(bool, Part); N]) -> impl Iterator<Item = Part> {
    parts.into_iter().filter_map(|(holds, part)| holds.then_some(part))
}
