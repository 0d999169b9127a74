//! The operator and axes of each reduction.

use std::sync::Arc;

use super::common::{inputs_of, number_positions, operands, operator, reducing_axes, without_repeated_taps};
use crate::DType;
use crate::kernel::{Answer, Curve, Divide, Kind, Term, Ties};
use crate::op::{Formula, Reduction};
use crate::plan::device::Target;
use crate::plan::ir::Job;
use crate::plan::request::Request;

/// Scaled terms are below 4, so 2^40 such powers of them cannot overflow.
const LARGEST_WHOLE_POWER: f64 = 8.0;

pub fn job(
    reduction: Reduction,
    reduced: &[bool],
    terms: Option<&Arc<Formula>>,
    request: &Request,
    target: &Target,
) -> Job {
    let input = &request.inputs[0].view;
    let dims = || input.layout.shape.iter().zip(reduced);
    let axes = reducing_axes(&input.layout.shape, |dim| reduced[dim]);
    let lens: Vec<u64> = dims().map(|(&len, &reduced)| if reduced { len } else { 1 }).collect();
    let taps = lens.iter().fold(1, |count: u64, &len| count.saturating_mul(len));
    let dtype = terms.map_or(input.dtype, |terms| terms.dtype());
    let kind = kind(reduction, dtype, request.outputs[0].view.dtype);
    let mut job = Job::new(operator(kind, taps, request, target), axes, operands(request));
    if let Some(terms) = terms {
        job.operands.splice(..1, inputs_of(terms, &request.inputs));
        (job.operator.input, job.operator.formulas.before) = (dtype, Some(terms.clone()));
    }
    match reduction {
        Reduction::Mean if taps == 0 => job.constants.divisor = f64::NAN,
        Reduction::Mean => job.constants.divisor = taps as f64,
        Reduction::Var { correction }
        | Reduction::NanVar { correction }
        | Reduction::Std { correction }
        | Reduction::NanStd { correction }
        | Reduction::VarMean { correction } => {
            let mut count = taps;
            if matches!(kind, Kind::Moments { skip_nan: true, .. }) {
                // Only the shader knows the count, so it starts from the least one that is not below the correction.
                count = (correction.get().ceil() as u64).max(1).min(taps);
                job.constants.scalar = count;
            }
            // The variance of nothing is NaN, even with a negative correction.
            job.constants.divisor = if count == 0 { 0.0 } else { (count as f64 - correction.get()).max(0.0) };
        }
        Reduction::Norm { p } => job.constants.power = p.get(),
        _ => {}
    }
    number_positions(&mut job, &lens);
    without_repeated_taps(job, target).simplified()
}

pub fn kind(reduction: Reduction, input: DType, output: DType) -> Kind {
    let sum = |term, divide| Kind::Sum { term, divide };
    let numbers = if input.is_integral() { Term::Value } else { Term::Number };
    let extreme = |smallest| Kind::Extreme { smallest, magnitudes: false };
    let moments = |root, skip_nan| Kind::Moments { root, skip_nan, centres: false };
    match reduction {
        Reduction::Sum | Reduction::NanSum if output.is_integral() => Kind::Integer { multiply: false },
        Reduction::Prod if output.is_integral() => Kind::Integer { multiply: true },
        Reduction::Sum => sum(Term::Value, Divide::ByHalving(0)),
        Reduction::NanSum => sum(numbers, Divide::ByHalving(0)),
        Reduction::Mean => sum(Term::Value, Divide::ByConstant),
        Reduction::NanMean => sum(numbers, Divide::ByCount),
        Reduction::Prod => Kind::Product,
        Reduction::Amax => extreme(false),
        Reduction::Amin | Reduction::AminMax => extreme(true),
        Reduction::Max | Reduction::ArgMax => Kind::ArgExtreme { smallest: false, ties: Ties::First },
        Reduction::Min | Reduction::ArgMin => Kind::ArgExtreme { smallest: true, ties: Ties::First },
        Reduction::Var { .. } | Reduction::VarMean { .. } => moments(false, false),
        Reduction::NanVar { .. } => moments(false, !input.is_integral()),
        Reduction::Std { .. } => moments(true, false),
        Reduction::NanStd { .. } => moments(true, !input.is_integral()),
        // The sum of complex magnitudes is held in f32, which has less range than this result.
        Reduction::Norm { p } if p.get() == 1.0 && input == DType::C64 && output == DType::F64 => {
            Kind::PowerSum { power: 1 }
        }
        Reduction::Norm { p } => norm(p.get(), input),
        Reduction::LogSumExp => Kind::ScaledSum { curve: Curve::Exp },
        Reduction::Any => Kind::Count { answer: Answer::Any },
        Reduction::All => Kind::Count { answer: Answer::All },
        Reduction::CountNonzero => Kind::Count { answer: Answer::Count },
    }
}

/// The cheapest operator that computes a `p`-norm without overflow.
pub fn norm(p: f64, input: DType) -> Kind {
    match p {
        0.0 => Kind::Count { answer: Answer::Count },
        1.0 => Kind::Sum { term: Term::Magnitude, divide: Divide::No },
        2.0 if input.real() == DType::F16 => Kind::Sum { term: Term::SquaredMagnitude, divide: Divide::No },
        2.0..=LARGEST_WHOLE_POWER if p.fract() == 0.0 => Kind::PowerSum { power: p as u32 },
        _ if p.is_infinite() => Kind::Extreme { smallest: p < 0.0, magnitudes: true },
        _ => Kind::ScaledSum { curve: if p < 0.0 { Curve::NegativePower } else { Curve::PositivePower } },
    }
}
