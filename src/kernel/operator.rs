//! What a kernel computes from the elements that it visits. Each kind is a file in `shaders/operator`.

use serde::Serialize;

use super::accessor::WORD;
use super::formula::Formulas;
use super::params::{Bits, CountDivisor, FastDivisor};
use super::state::{State, Type};
use crate::DType;
use crate::op::Action;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operator {
    pub kind: Kind,
    pub input: DType,
    pub outputs: Vec<DType>,
    /// Positions and counts are u32 pairs.
    pub long: bool,
    /// Each tap stands for as many as the constant `repeats` says.
    pub repeated: bool,
    /// A norm that is too large for its type is halved and negated, as the gradient of an Lp pool expects.
    pub saves_norm: bool,
    pub formulas: Formulas,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub(crate) enum Kind {
    /// Each result has the bits of one tap.
    Move,
    /// Each output is a result of the formula `before`. It has no state and no shader, as its traversal does it all.
    Map,
    /// Each output is the plain sum of a result of the formula `before`, which has up to four.
    Sums,
    /// The largest term, and the sum of the exponentials relative to that. The sum is NaN or 0 unless the largest is finite.
    ///
    /// With `targets`, each term has a share in the loss and a weight. Three more outputs are the sums of the shares, of
    /// each share times its term's distance from the largest, and of the weights.
    Softmax {
        targets: Option<Targets>,
    },
    Sum {
        term: Term,
        divide: Divide,
    },
    Product,
    Integer {
        multiply: bool,
    },
    Count {
        answer: Answer,
    },
    /// With two outputs, the second is the opposite extreme.
    Extreme {
        smallest: bool,
        magnitudes: bool,
    },
    /// The smallest value, which is NaN only if all are.
    NanMin,
    /// The largest magnitude, and how many elements have it, both in the accumulator's type.
    Peak,
    /// The largest f16, on a device with `native_half`.
    HalfMax,
    /// The last output is the position.
    ArgExtreme {
        smallest: bool,
        ties: Ties,
    },
    /// Divides by the constant `divisor`. A second output is the mean.
    Moments {
        root: bool,
        /// The divisor is then that of as many numbers as the constant `scalar` says. It is 0 for fewer, and each
        /// further number adds 1.
        skip_nan: bool,
        /// The mean is accurate beside the deviation, and not beside itself. Equal values then give just that value.
        centres: bool,
    },
    PowerSum {
        power: u32,
    },
    ScaledSum {
        curve: Curve,
    },
}

/// Which of several equal extremes wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ties {
    First,
    /// The first of equal numbers, and the last of several NaNs.
    LastNan,
    Last,
}

/// What the formula of a cross-entropy gives after each term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Targets {
    /// Whether it is the one term of its line that counts, and what its share and its weight then are.
    Label,
    /// Its share, and its weight.
    Shares,
}

/// What a sum adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "name", content = "halvings", rename_all = "snake_case")]
pub(crate) enum Term {
    Value,
    /// Values other than NaN.
    Number,
    /// Values that an earlier pass has halved this many times.
    Halved(u32),
    Magnitude,
    /// The result is the root of the sum.
    SquaredMagnitude,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "name", content = "halvings", rename_all = "snake_case")]
pub(crate) enum Divide {
    /// A bare sum of the accumulator's type, which a traversal can make by itself.
    No,
    /// By 2 to this power, which may be 0.
    ByHalving(u32),
    /// By the constant `divisor`.
    ByConstant,
    ByCount,
}

/// How the elements compare with the accumulator, which decides the form of a sum, a product or a variance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Terms {
    /// They are taken as they are.
    Plain,
    /// They can be as large or as small as it, so partial results need more range.
    FullRange,
    /// Integers that can have more digits than it.
    LongIntegers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Count,
    Any,
    All,
}

/// The function that is applied to each term of a scaled sum, and undone on the total.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Curve {
    Exp,
    /// To the constant `power`.
    PositivePower,
    NegativePower,
}

/// What the planner may assume of an operator.
pub(crate) struct Description {
    /// Its file in `shaders/operator`.
    pub shader: &'static str,
    pub state: State,
    /// Each result is one tap, so nothing is combined.
    pub copies: bool,
    /// The result says where a tap was.
    pub reports_positions: bool,
    /// Taps that repeat change nothing.
    pub idempotent: bool,
    /// A result that has been stored can be folded further, and nothing is lost by that.
    pub resumes: bool,
    pub atomic: Option<Atomic>,
    pub combine: CombineCost,
    /// It takes all results of the formula `before`, and not only the first.
    pub takes_all_terms: bool,
    /// It unpacks a whole run at once to find a scale, which takes a register for each tap.
    pub scales_runs: bool,
}

/// The integer atomics that fold as an operator does, in any order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Atomic {
    /// The maximum of one word.
    Max,
    /// The sum of 64 bits, or of as many as the output has.
    Add,
    /// The sum of the terms as fixed-point numbers, after a maximum has found their scale.
    FixedPoint,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CombineCost {
    /// About an instruction for each word of the state.
    ByWords,
    /// An instruction or two, whatever the state.
    Low,
    /// It takes an exponential.
    High,
}

impl Description {
    fn new(shader: &'static str, state: State) -> Self {
        Self {
            shader,
            state,
            copies: false,
            reports_positions: false,
            idempotent: false,
            resumes: false,
            atomic: None,
            combine: CombineCost::ByWords,
            takes_all_terms: false,
            scales_runs: false,
        }
    }
}

/// The type as which all those of a size are moved, so that one kernel serves them.
pub fn bits_of_size(size: u64) -> DType {
    match size {
        1 => DType::Bool,
        2 => DType::F16,
        4 => DType::I32,
        _ => DType::I64,
    }
}

impl Operator {
    pub fn new(kind: Kind, input: DType, outputs: Vec<DType>) -> Self {
        Self { kind, input, outputs, long: false, repeated: false, saves_norm: false, formulas: Formulas::default() }
    }

    /// For elements of so many bytes.
    pub fn moving(size: u64) -> Self {
        Self::new(Kind::Move, bits_of_size(size), vec![bits_of_size(size)])
    }

    /// Whether it is a map that calls no function: a copy, a cast or a fill.
    pub fn only_copies(&self) -> bool {
        let mut steps = self.formulas.before.iter().flat_map(|formula| &formula.steps);
        self.kind == Kind::Map && !steps.any(|step| matches!(step.action, Action::Call(_)))
    }

    /// Its name in plans.
    pub fn label(&self) -> &'static str {
        if self.only_copies() { "copy" } else { self.describe().shader }
    }

    pub fn describe(&self) -> Description {
        self.describe_with(self.terms())
    }

    fn describe_with(&self, terms: Terms) -> Description {
        let accumulator = self.accumulator().unwrap_or(self.input);
        let element = Type::scalar("Input", self.input.size());
        let key = |of: DType| Type::scalar("Key", of.size());
        let count = Type::scalar("Count", if self.long { 2 * WORD } else { WORD });
        let value = Type::scalar("Value", accumulator.size());
        let real = Type::scalar("Real", accumulator.real().size());
        let (term, total) = match terms {
            Terms::Plain => (value, value.repeated("Total", 1)),
            Terms::FullRange => (value, value.repeated("Total", 2)),
            Terms::LongIntegers => (Type::U64, Type::U64.repeated("Total", 2)),
        };
        let two_outputs = self.outputs.len() == 2;
        let output_rounds = matches!(self.input, DType::F16 | DType::BF16 | DType::C32 | DType::Bool);
        let of = |shader, members: &[(&'static str, Option<Type>)]| Description::new(shader, State::of(members));

        match self.kind {
            Kind::Move => Description { copies: true, resumes: true, ..of("move", &[("element", Some(element))]) },
            Kind::Map => Description { copies: true, ..of("map", &[]) },
            Kind::Sums => {
                let names = ["sum0", "sum1", "sum2", "sum3"];
                let members = Vec::from_iter(names[..self.outputs.len()].iter().map(|&name| (name, Some(real))));
                Description { takes_all_terms: true, ..of("sums", &members) }
            }
            Kind::Softmax { targets } => {
                let further = targets.map(|_| real);
                let members = [
                    ("peak", Some(real)),
                    ("sum", Some(real)),
                    ("mass", further),
                    ("gap", further),
                    ("weight", further),
                ];
                Description { combine: CombineCost::High, takes_all_terms: true, ..of("softmax", &members) }
            }
            Kind::Sum { term, divide } => {
                let sum = if matches!(term, Term::Magnitude | Term::SquaredMagnitude) { real } else { total };
                Description {
                    resumes: !output_rounds,
                    atomic: (term == Term::Value && accumulator == DType::F32).then_some(Atomic::FixedPoint),
                    ..of("sum", &[("sum", Some(sum)), ("count", (divide == Divide::ByCount).then_some(count))])
                }
            }
            Kind::Product => of("product", &[("fraction", Some(value)), ("exponent", Some(Type::U64))]),
            Kind::Integer { multiply } => Description {
                resumes: !output_rounds,
                atomic: (!multiply).then_some(Atomic::Add),
                ..of("integer", &[("total", Some(Type::U64))])
            },
            Kind::Count { .. } => of("count", &[("found", Some(count))]),
            Kind::Extreme { magnitudes, .. } => {
                let key = key(if magnitudes { accumulator.real() } else { self.input });
                Description {
                    idempotent: true,
                    resumes: true,
                    atomic: (self.input.size() <= WORD).then_some(Atomic::Max),
                    ..of("extreme", &[("best", Some(key)), ("worst", two_outputs.then_some(key))])
                }
            }
            Kind::NanMin => Description { idempotent: true, ..of("nan_min", &[("least", Some(key(self.input)))]) },
            Kind::Peak => of("peak", &[("key", Some(key(accumulator))), ("ties", Some(count))]),
            Kind::HalfMax => Description {
                idempotent: true,
                combine: CombineCost::Low,
                ..of("half_max", &[("largest", Some(Type::F32)), ("witness", Some(Type::F32))])
            },
            Kind::ArgExtreme { .. } => {
                let members = [
                    ("key", Some(key(self.input))),
                    ("position", Some(count)),
                    ("element", two_outputs.then_some(element)),
                ];
                Description { reports_positions: true, ..of("arg_extreme", &members) }
            }
            Kind::Moments { centres, .. } => {
                let members = [
                    ("pivot", Some(term.repeated("Term", 1))),
                    ("offset", Some(value)),
                    ("squares", Some(real)),
                    ("count", Some(count)),
                    ("unit", (terms == Terms::FullRange).then_some(Type::I32)),
                    ("sum", (two_outputs && !centres).then_some(total)),
                ];
                Description { scales_runs: terms == Terms::FullRange, ..of("moments", &members) }
            }
            Kind::PowerSum { .. } => of("power_sum", &[("exponent", Some(Type::I32)), ("sum", Some(real))]),
            Kind::ScaledSum { .. } => Description {
                combine: CombineCost::High,
                ..of("scaled_sum", &[("peak", Some(key(accumulator.real()))), ("sum", Some(real))])
            },
        }
    }

    /// The type of the floating-point arithmetic, if there is any. Formulas compute in the operator's, if it has one.
    pub fn accumulator(&self) -> Option<DType> {
        self.own_accumulator().or_else(|| self.formulas.arithmetic())
    }

    pub(super) fn own_accumulator(&self) -> Option<DType> {
        match self.kind {
            Kind::Move | Kind::Map | Kind::Integer { .. } | Kind::Count { .. } | Kind::ArgExtreme { .. } => None,
            Kind::Extreme { magnitudes: false, .. } | Kind::NanMin | Kind::HalfMax => None,
            Kind::Sum { term: Term::Value | Term::Number | Term::Halved(_), .. } | Kind::Product => {
                Some(self.input.accumulator(self.outputs[0]))
            }
            // The result is real, but made from both parts of a complex input.
            _ if self.input.is_complex() => Some(DType::C64),
            _ => Some(self.input.accumulator(self.outputs[0])),
        }
    }

    pub fn terms(&self) -> Terms {
        match (self.kind, self.input.real(), self.accumulator().map(DType::real)) {
            (Kind::Sum { divide: Divide::No, .. }, ..) | (_, _, None) => Terms::Plain,
            (_, DType::I32 | DType::U32 | DType::I64, _) => Terms::LongIntegers,
            (_, DType::BF16 | DType::F32, Some(DType::F32)) | (_, DType::F64, _) => Terms::FullRange,
            _ => Terms::Plain,
        }
    }

    /// The types of the operands that it writes.
    pub fn stored_types(&self) -> Vec<DType> {
        self.formulas.after.as_ref().map_or_else(|| self.outputs.clone(), |after| after.result_types())
    }

    /// The size of the shader's `State`.
    pub fn state_bytes(&self) -> u64 {
        self.describe().state.bytes()
    }

    /// The same without the members that only extend its range. Those add little work, so this is the measure of that.
    pub fn bare_state_bytes(&self) -> u64 {
        let terms = if self.terms() == Terms::FullRange { Terms::Plain } else { self.terms() };
        self.describe_with(terms).state.bytes()
    }

    /// The operator as two, of which the first folds up to `taps` taps into a plain element and the second folds those.
    /// Others have to pass their states, which load more slowly.
    pub fn in_two_passes(&self, taps: u64) -> Option<[Self; 2]> {
        let (first, second, between) = match self.kind {
            Kind::Extreme { magnitudes: false, .. } => (self.kind, self.kind, self.input),
            Kind::Sum { term: term @ (Term::Value | Term::Halved(_)), divide } if divide != Divide::ByCount => {
                // Sums that could overflow are halved until they are no larger than a mean, which is exact.
                let needed = u64::BITS - taps.saturating_sub(1).leading_zeros();
                let halvings = if self.terms() == Terms::FullRange { needed } else { 0 };
                let earlier = if let Term::Halved(earlier) = term { earlier } else { 0 };
                let first = Kind::Sum { term: Term::Value, divide: Divide::ByHalving(halvings) };
                (first, Kind::Sum { term: Term::Halved(earlier + halvings), divide }, self.accumulator()?)
            }
            _ => return None,
        };
        Some([
            Self { kind: first, outputs: vec![between], repeated: false, ..self.clone() },
            Self { kind: second, input: between, ..self.clone() },
        ])
    }

    /// A parameter of the shader's type `Count`.
    pub fn count(&self, value: u64) -> Bits {
        if self.long { Bits::Pair(value) } else { Bits::Word(value as u32) }
    }

    /// A parameter that divides a `Count`.
    pub fn divisor(&self, value: u64) -> CountDivisor {
        if self.long { CountDivisor::Pair(value) } else { CountDivisor::Word(FastDivisor(value)) }
    }

    /// A parameter of the shader's type `RealBits`.
    pub fn real(&self, value: f64) -> Bits {
        if self.accumulator() == Some(DType::F64) {
            return Bits::Pair(value.to_bits());
        }
        // A power that rounded to 0 would be divided by.
        let underflows = value != 0.0 && value.abs() < f32::MIN_POSITIVE.into();
        Bits::Word(if underflows { f32::MIN_POSITIVE.copysign(value as f32) } else { value as f32 }.to_bits())
    }
}
