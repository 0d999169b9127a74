//! An expression whose types have been checked: what the reference and the shaders evaluate.

use arrayvec::ArrayVec;

use crate::{DType, Scalar};

/// The places of earlier steps.
pub(crate) type Arguments = ArrayVec<usize, 3>;

/// Functions are called only on `bool`, `i64`, `f32` and `f64`, so narrower values are cast on the way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Formula {
    pub steps: Vec<Step>,
    /// The steps whose values are wanted.
    pub results: Vec<usize>,
    /// The bits of each constant. A kernel gets them as parameters.
    pub constants: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub action: Action,
    pub arguments: Arguments,
    pub dtype: DType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Input(usize),
    Constant(usize),
    Position,
    Cast,
    Call(Function),
}

macro_rules! functions {
    ($($function:ident: $name:literal,)*) => {
        /// Each is the method or operator of [`Expr`](crate::Expr) with its name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Function { $($function,)* }

        impl Function {
            /// Its name in errors, and in `shaders/formula`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$function => $name,)* }
            }
        }
    };
}

functions! {
    Add: "add", Sub: "sub", Mul: "mul", Div: "div", Reciprocal: "reciprocal", Hypot: "hypot", Pow: "pow",
    Exp: "exp", Log: "log", Sqrt: "sqrt", Rsqrt: "rsqrt", Tanh: "tanh", Erf: "erf", Sigmoid: "sigmoid",
    Neg: "neg", Abs: "abs", Min: "min", Max: "max",
    Less: "less", LessEqual: "less_equal", Equal: "equal", NotEqual: "not_equal",
    Not: "not", And: "and", Or: "or", Select: "select",
}

impl Function {
    /// Whether its result is rounded, if that is a float. The others only look at bits.
    pub fn rounds(self) -> bool {
        use Function::*;
        matches!(
            self,
            Add | Sub | Mul | Div | Reciprocal | Hypot | Pow | Exp | Log | Sqrt | Rsqrt | Tanh | Erf | Sigmoid
        )
    }
}

impl Formula {
    pub fn result_types(&self) -> Vec<DType> {
        self.results.iter().map(|&result| self.steps[result].dtype).collect()
    }

    /// The type of the first result.
    pub fn dtype(&self) -> DType {
        self.steps[self.results[0]].dtype
    }

    /// The number and type of each input that is used.
    pub fn inputs(&self) -> impl Iterator<Item = (usize, DType)> {
        self.steps
            .iter()
            .filter_map(|step| if let Action::Input(it) = step.action { Some((it, step.dtype)) } else { None })
    }

    pub fn uses_position(&self) -> bool {
        self.steps.iter().any(|step| step.action == Action::Position)
    }

    /// The widest type in which it does floating-point arithmetic.
    pub fn arithmetic(&self) -> Option<DType> {
        let rounds = |step: &&Step| step.dtype.is_float() && matches!(step.action, Action::Call(it) if it.rounds());
        self.steps.iter().filter(rounds).map(|step| step.dtype).max()
    }

    /// The formula with its first result cast to `dtype`.
    pub(super) fn giving(mut self, dtype: DType) -> Self {
        self.results[0] = self.cast(self.results[0], dtype);
        self
    }

    /// The step that has the value of `step` in `dtype`.
    pub(super) fn cast(&mut self, step: usize, dtype: DType) -> usize {
        if self.steps[step].dtype == dtype { step } else { self.push(Action::Cast, [step], dtype) }
    }

    /// Returns the place of the step, which is appended unless it is there already.
    pub(super) fn push(&mut self, action: Action, arguments: impl IntoIterator<Item = usize>, dtype: DType) -> usize {
        let step = Step { action, arguments: arguments.into_iter().collect(), dtype };
        self.steps.iter().position(|it| *it == step).unwrap_or_else(|| {
            self.steps.push(step);
            self.steps.len() - 1
        })
    }

    /// Equal constants are not merged, since a new value would then need another kernel.
    pub(super) fn push_constant(&mut self, value: Scalar, dtype: DType) -> usize {
        self.constants.push(value.to_bits(dtype));
        self.push(Action::Constant(self.constants.len() - 1), [], dtype)
    }
}
