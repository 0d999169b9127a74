//! Expressions as users build them, before they have types.

use std::collections::HashMap;
use std::sync::Arc;
use std::{array, fmt, ops};

use arrayvec::ArrayVec;

use super::formula::{Arguments, Function};
use crate::{DType, Error, Result, Scalar};

/// The most steps of an expression. Each input, constant and operation is one, however often its value is used.
pub const MAX_EXPR_STEPS: usize = 64;

/// The most tensors that an expression reads. With two outputs, that makes the eight bindings that every GPU has.
pub const MAX_EXPR_INPUTS: usize = 6;

/// The names of the tensors that an expression reads.
pub(super) const INPUT_NAMES: [&str; MAX_EXPR_INPUTS] = ["input", "input1", "input2", "input3", "input4", "input5"];

/// Anything deeper is forgotten, so that dropping an expression cannot overflow the stack. The planner's own
/// expressions, which wrap those of users, stay below it.
const DEEPEST: usize = 16 * MAX_EXPR_STEPS;

/// A function of the elements of some tensors, built with Rust's operators.
///
/// It runs [by itself](crate::Operation::map), [under a reduction or a normalisation](crate::Operation::of), or
/// [after a normalisation](crate::Operation::then). [The manual](crate::manual::expressions) has the rules for types.
///
/// ```
/// use longstride::{Device, Expr, Operation, Tensor};
///
/// let [x, y] = Expr::inputs();
/// let distance = Operation::norm(-1, 2.0).of(x - y)?;
/// let a = Tensor::from_slice(&Device::best()?, &[2], &[4f32, 5.])?;
/// let b = Tensor::from_slice(a.device(), &[], &[1f32])?;
/// assert_eq!(distance.run(&[&a, &b])?[0].to_vec::<f32>()?, [5.]);
/// # Ok::<(), longstride::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "an expression does nothing until an operation runs it"]
pub struct Expr(Arc<Node>);

struct Node {
    source: Source,
    arguments: ArrayVec<Expr, 3>,
    depth: usize,
}

/// Where the value of a step comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    Input(usize),
    Constant(Scalar),
    Position,
    Cast(DType),
    Call(Function),
}

impl Expr {
    /// The element of the tensor with this number, counted from 0.
    pub fn input(number: usize) -> Self {
        Self::new(Source::Input(number), [])
    }

    /// The first `N` inputs.
    pub fn inputs<const N: usize>() -> [Self; N] {
        array::from_fn(Self::input)
    }

    /// The position of the element in its line, as an `i64`. Only the planner's own expressions have one.
    pub(crate) fn position() -> Self {
        Self::new(Source::Position, [])
    }

    /// `1 / self` at a tenth of the cost of a division, if both are normal numbers. It may be a few roundings off.
    pub(crate) fn reciprocal(&self) -> Self {
        Self::call(Function::Reciprocal, [self.clone()])
    }

    /// `sqrt(self^2 + other^2)` of a number that is not negative and a finite one, with no overflow on the way.
    pub(crate) fn hypot(&self, other: Self) -> Self {
        Self::call(Function::Hypot, [self.clone(), other])
    }

    /// Whether both are clones of one expression.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The value in another type, by the rules of [`Tensor::cast`](crate::Tensor::cast).
    pub fn cast(&self, dtype: DType) -> Self {
        Self::new(Source::Cast(dtype), [self.clone()])
    }

    /// `if_true` where this `bool` holds, and `if_false` elsewhere.
    pub fn select(&self, if_true: impl Into<Self>, if_false: impl Into<Self>) -> Self {
        Self::call(Function::Select, [self.clone(), if_true.into(), if_false.into()])
    }

    /// Whether this is greater than `other`.
    pub fn greater(&self, other: impl Into<Self>) -> Self {
        other.into().less(self)
    }

    /// Whether this is at least `other`.
    pub fn greater_equal(&self, other: impl Into<Self>) -> Self {
        other.into().less_equal(self)
    }

    pub(super) fn call(function: Function, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self::new(Source::Call(function), arguments)
    }

    fn new(source: Source, arguments: impl IntoIterator<Item = Self>) -> Self {
        let mut arguments = ArrayVec::from_iter(arguments);
        let depth = arguments.iter().map(|it: &Self| it.0.depth + 1).max().unwrap_or(0);
        if depth > DEEPEST {
            arguments.clear();
        }
        Self(Arc::new(Node { source, arguments, depth }))
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($($other:ident)?): $function:ident,)*) => {
        impl Expr {$(
            $(#[$doc])*
            pub fn $name(&self $(, $other: impl Into<Self>)?) -> Self {
                Self::call(Function::$function, [self.clone() $(, $other.into())?])
            }
        )*}
    };
}

functions! {
    /// The magnitude.
    abs(): Abs,
    /// e to this power.
    exp(): Exp,
    /// The natural logarithm.
    log(): Log,
    /// The square root.
    sqrt(): Sqrt,
    /// `1 / sqrt(self)`.
    rsqrt(): Rsqrt,
    /// The hyperbolic tangent.
    tanh(): Tanh,
    /// The error function.
    erf(): Erf,
    /// `1 / (1 + exp(-self))`.
    sigmoid(): Sigmoid,
    /// This to the power `exponent`, with the special cases of C's `pow`.
    pow(exponent): Pow,
    /// The smaller value, or NaN if either is NaN.
    min(other): Min,
    /// The larger value, or NaN if either is NaN.
    max(other): Max,
    /// Whether this is less than `other`.
    less(other): Less,
    /// Whether this is at most `other`.
    less_equal(other): LessEqual,
    /// Whether this equals `other`. NaN equals nothing.
    equal(other): Equal,
    /// The opposite of [`equal`](Self::equal), so `x.not_equal(&x)` finds NaNs.
    not_equal(other): NotEqual,
}

/// Implements an operator for expressions and references to them, with literals of these types on its left too.
macro_rules! operator {
    ($trait:ident, $method:ident, $function:ident, unary) => {
        operator!(@unary $trait, $method, $function, Expr, &Expr);
    };
    ($trait:ident, $method:ident, $function:ident, [$($literal:ty),*]) => {
        operator!(@binary $trait, $method, $function, Expr, &Expr);
        $(operator!(@literal $trait, $method, $literal, Expr, &Expr);)*
    };
    (@unary $trait:ident, $method:ident, $function:ident, $($own:ty),*) => {$(
        impl ops::$trait for $own {
            type Output = Expr;

            fn $method(self) -> Expr {
                Expr::call(Function::$function, [self.into()])
            }
        }
    )*};
    (@binary $trait:ident, $method:ident, $function:ident, $($own:ty),*) => {$(
        impl<T: Into<Expr>> ops::$trait<T> for $own {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Expr::call(Function::$function, [self.into(), other.into()])
            }
        }
    )*};
    (@literal $trait:ident, $method:ident, $literal:ty, $($other:ty),*) => {$(
        impl ops::$trait<$other> for $literal {
            type Output = Expr;

            fn $method(self, other: $other) -> Expr {
                Expr::from(self).$method(other)
            }
        }
    )*};
}

operator!(Neg, neg, Neg, unary);
operator!(Not, not, Not, unary);
operator!(Add, add, Add, [f64, i64]);
operator!(Sub, sub, Sub, [f64, i64]);
operator!(Mul, mul, Mul, [f64, i64]);
operator!(Div, div, Div, [f64]);
operator!(BitAnd, bitand, And, []);
operator!(BitOr, bitor, Or, []);

/// A constant, which takes the type of the value that it meets.
impl<T: Into<Scalar>> From<T> for Expr {
    fn from(value: T) -> Self {
        Self::new(Source::Constant(value.into()), [])
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Listing::of_user(self) {
            Ok(listing) => f.debug_tuple("Expr").field(&listing.steps).finish(),
            Err(error) => write!(f, "Expr({error})"),
        }
    }
}

/// The steps of some expressions, each after its arguments. A value that is used again is listed once.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Listing {
    pub steps: Vec<(Source, Arguments)>,
    pub results: Vec<usize>,
}

impl Listing {
    pub fn of_user(expr: &Expr) -> Result<Self> {
        let listing = Self::of(array::from_ref(expr), MAX_EXPR_STEPS)?;
        if listing.inputs() > MAX_EXPR_INPUTS {
            return Err(Error::TooLarge {
                what: "the number of an expression's inputs".into(),
                limit: MAX_EXPR_INPUTS as u64,
            });
        }
        Ok(listing)
    }

    pub fn of(results: &[Expr], most_steps: usize) -> Result<Self> {
        let (mut listing, mut places) = (Self::default(), HashMap::new());
        let listed = results.iter().map(|result| listing.list(result, most_steps, &mut places)).collect();
        let Some(results) = listed else {
            return Err(Error::TooLarge {
                what: "the number of an expression's steps".into(),
                limit: most_steps as u64,
            });
        };
        Ok(Self { results, ..listing })
    }

    fn list(&mut self, expr: &Expr, most_steps: usize, places: &mut HashMap<*const Node, usize>) -> Option<usize> {
        let Node { source, arguments, depth } = &*expr.0;
        let same_input = || self.steps.iter().position(|(it, _)| matches!(it, Source::Input(_)) && it == source);
        if let Some(place) = places.get(&Arc::as_ptr(&expr.0)).copied().or_else(same_input) {
            return Some(place);
        }
        if *depth >= most_steps.min(DEEPEST) {
            return None;
        }
        let arguments = arguments.iter().map(|it| self.list(it, most_steps, places)).collect::<Option<_>>()?;
        places.insert(Arc::as_ptr(&expr.0), self.steps.len());
        self.steps.push((*source, arguments));
        (self.steps.len() <= most_steps).then(|| self.steps.len() - 1)
    }

    /// How many inputs there are, up to the last that is used.
    pub fn inputs(&self) -> usize {
        let count =
            |(source, _): &(Source, _)| if let Source::Input(number) = *source { number.saturating_add(1) } else { 0 };
        self.steps.iter().map(count).max().unwrap_or(0)
    }
}
