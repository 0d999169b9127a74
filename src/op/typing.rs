//! The type rules of expressions, which turn a listing into a formula, and the way back.

use super::expr::{Expr, Listing, Source};
use super::formula::{Action, Arguments, Formula, Function, Step};
use crate::{DType, Error, Result, Scalar};

/// A value as the rules see it.
#[derive(Clone, Copy)]
enum Value {
    /// A constant that has not met a type.
    Untyped(Scalar),
    /// The same for one of two constants, which the step of a `bool` selects.
    Either(usize, [Scalar; 2]),
    /// The step of a 16-bit float may hold it as an `f32` that has not been rounded.
    Typed { step: usize, dtype: DType },
}

impl Value {
    fn dtype(self) -> Option<DType> {
        if let Self::Typed { dtype, .. } = self { Some(dtype) } else { None }
    }

    fn constants(self) -> impl Iterator<Item = Scalar> {
        match self {
            Self::Untyped(value) => vec![value],
            Self::Either(_, values) => values.into(),
            Self::Typed { .. } => Vec::new(),
        }
        .into_iter()
    }

    /// The step that has this value cast to `dtype`.
    fn step_in(self, formula: &mut Formula, dtype: DType) -> usize {
        match self {
            Self::Untyped(value) => formula.push_constant(value, dtype),
            Self::Either(condition, values) => {
                let [if_true, if_false] = values.map(|value| formula.push_constant(value, dtype));
                formula.push(Action::Call(Function::Select), [condition, if_true, if_false], dtype)
            }
            Self::Typed { step, .. } => formula.cast(step, dtype),
        }
    }
}

/// The type of an input, and the type in which it arrives.
pub(super) type InputType = (DType, DType);

/// The type in which values of `dtype` pass from one function to the next.
pub(super) fn held(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

impl Listing {
    /// The formula, and the type of its first result. That result has not been rounded to a 16-bit type.
    pub(super) fn check(&self, inputs: &[InputType]) -> Result<(Formula, DType)> {
        let (mut formula, mut values) = (Formula::default(), Vec::<Value>::new());
        for (source, arguments) in &self.steps {
            let typed = |step, dtype| Value::Typed { step, dtype };
            values.push(match *source {
                Source::Input(number) => {
                    typed(formula.push(Action::Input(number), [], inputs[number].1), inputs[number].0)
                }
                Source::Constant(value) => Value::Untyped(value),
                Source::Position => typed(formula.push(Action::Position, [], DType::I64), DType::I64),
                Source::Cast(dtype) => typed(values[arguments[0]].step_in(&mut formula, dtype), dtype),
                Source::Call(function) => {
                    call(&mut formula, function, &Vec::from_iter(arguments.iter().map(|&it| values[it])))?
                }
            });
        }
        let mut dtypes = Vec::new();
        for &result in &self.results {
            let Value::Typed { step, dtype } = values[result] else { return Err(untyped("the result")) };
            formula.results.push(step);
            dtypes.push(dtype);
        }
        Ok((formula, dtypes[0]))
    }
}

impl Formula {
    /// The formula of expressions that the library has made itself, and so knows to keep the rules.
    pub fn of(results: &[Expr], inputs: &[DType]) -> Self {
        let inputs = Vec::from_iter(inputs.iter().map(|&dtype| (dtype, dtype)));
        let checked = Listing::of(results, usize::MAX).and_then(|listing| listing.check(&inputs));
        checked.expect("the library's own expressions are well typed").0
    }

    /// The formula that is always `value`, which `dtype` must be able to hold.
    pub fn constant(argument: &'static str, value: Scalar, dtype: DType) -> Result<Self> {
        check_constant(argument, value, dtype)?;
        Ok(Self::of(&[Expr::from(value).cast(dtype)], &[]))
    }

    /// The first result as an expression, with what `input` gives in the place of each input.
    pub fn applied_to(&self, input: impl Fn(usize) -> Expr) -> Expr {
        let mut values: Vec<Expr> = Vec::new();
        for Step { action, arguments, dtype } in &self.steps {
            values.push(match *action {
                Action::Input(number) => input(number).cast(*dtype),
                Action::Constant(number) => Expr::from(Scalar::from_bits(*dtype, self.constants[number])).cast(*dtype),
                Action::Position => Expr::position(),
                Action::Cast => values[arguments[0]].cast(*dtype),
                Action::Call(function) => Expr::call(function, arguments.iter().map(|&it| values[it].clone())),
            });
        }
        values.swap_remove(self.results[0])
    }
}

fn call(formula: &mut Formula, function: Function, values: &[Value]) -> Result<Value> {
    use Function::*;
    let (condition, operands) = values.split_at(usize::from(function == Select));
    let mut arguments = Arguments::new();
    for &condition in condition {
        let Value::Typed { step, dtype: DType::Bool } = condition else {
            return Err(Error::invalid("expression", "the condition of select must be a bool"));
        };
        if let [Value::Untyped(if_true), Value::Untyped(if_false)] = *operands {
            return Ok(Value::Either(step, [if_true, if_false]));
        }
        arguments.push(step);
    }
    let dtype = common_type(function, operands)?;
    let (takes, supported) = match function {
        Select => (true, ""),
        Not | And | Or => (dtype == DType::Bool, "bool"),
        Less | LessEqual | Equal | NotEqual => (!dtype.is_complex(), "any type that is not complex"),
        Add | Sub | Mul | Neg | Abs | Min | Max => (!dtype.is_complex() && dtype != DType::Bool, "integers and floats"),
        Div | Reciprocal | Hypot | Pow | Exp | Log | Sqrt | Rsqrt | Tanh | Erf | Sigmoid => {
            (dtype.is_float(), "f16, bf16, f32 and f64")
        }
    };
    if !takes {
        return Err(Error::UnsupportedType { operation: function.name(), dtype, supported });
    }

    let widens = dtype.is_integral() && !matches!(function, Select | Not | And | Or);
    let computed = if widens { DType::I64 } else { held(dtype) };
    let compares = matches!(function, Less | LessEqual | Equal | NotEqual);
    for &operand in operands {
        operand.constants().try_for_each(|value| check_constant("expression", value, held(dtype)))?;
        // An element that was stored from a constant must equal that constant.
        let is_rounded = compares && dtype.is_float() && operand.dtype().is_none();
        let step = operand.step_in(formula, if is_rounded { dtype } else { computed });
        arguments.push(formula.cast(step, computed));
    }
    if compares {
        return Ok(Value::Typed {
            step: formula.push(Action::Call(function), arguments, DType::Bool),
            dtype: DType::Bool,
        });
    }
    let step = formula.push(Action::Call(function), arguments, computed);
    // The cast makes a narrow integer wrap.
    Ok(Value::Typed { step: formula.cast(step, held(dtype)), dtype })
}

fn common_type(function: Function, operands: &[Value]) -> Result<DType> {
    let mut dtypes = operands.iter().filter_map(|operand| operand.dtype());
    let dtype = dtypes.next().ok_or_else(|| untyped(function.name()))?;
    match dtypes.find(|&other| other != dtype) {
        Some(other) => {
            let reason =
                format!("{} was given {dtype} and {other}; cast one to the type of the other", function.name());
            Err(Error::invalid("expression", reason))
        }
        None => Ok(dtype),
    }
}

fn untyped(what: &str) -> Error {
    Error::invalid("expression", format!("{what} has only constants, and so no type; cast one of them"))
}

/// A constant may be rounded, but must not change its kind or leave the range.
fn check_constant(argument: &'static str, value: Scalar, dtype: DType) -> Result<()> {
    let stored = Scalar::from_bits(dtype, value.to_bits(dtype));
    let fits = match value {
        _ if dtype.is_integral() => stored == value,
        Scalar::Complex(_) if !dtype.is_complex() => false,
        _ => stored.complex().is_finite() == value.complex().is_finite(),
    };
    if fits {
        return Ok(());
    }
    let shown = if let Scalar::Real(real) = value { format!("{real:?}") } else { value.to_string() };
    Err(Error::invalid(argument, format!("the constant {shown} is not a value of {dtype}")))
}
