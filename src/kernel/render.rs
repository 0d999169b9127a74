//! Expands the templates in `shaders/` for a kernel key.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value, context};

use super::{Accessor, Holds, Kernel, StencilLine, Step, Traversal, WORD};
use crate::{DType, Error, Result};

macro_rules! shaders {
    ($($path:literal,)*) => {
        [$(($path, include_str!(concat!("../../shaders/", $path)))),*]
    };
}

const SHADERS: &[(&str, &str)] = &shaders![
    "kernel.wgsl",
    "access/read.wgsl",
    "access/storage.wgsl",
    "access/write.wgsl",
    "backward/placement.wgsl",
    "backward/share.wgsl",
    "backward/tally.wgsl",
    "index/bid.wgsl",
    "index/check.wgsl",
    "index/claim.wgsl",
    "index/fixed_point.wgsl",
    "index/gather.wgsl",
    "index/groups.wgsl",
    "index/keys.wgsl",
    "index/lines.wgsl",
    "index/search.wgsl",
    "index/settle.wgsl",
    "index/store.wgsl",
    "index/update.wgsl",
    "index/wipe.wgsl",
    "lib/convert.wgsl",
    "lib/coordinates.wgsl",
    "lib/f64.wgsl",
    "lib/float.wgsl",
    "lib/index.wgsl",
    "lib/integer.wgsl",
    "lib/order.wgsl",
    "lib/phase.wgsl",
    "lib/real.wgsl",
    "lib/row.wgsl",
    "lib/scale.wgsl",
    "lib/status.wgsl",
    "lib/total.wgsl",
    "lib/u64.wgsl",
    "lib/window.wgsl",
    "operator/arg_extreme.wgsl",
    "operator/cast.wgsl",
    "operator/count.wgsl",
    "operator/extreme.wgsl",
    "operator/half_max.wgsl",
    "operator/integer.wgsl",
    "operator/lift_each.wgsl",
    "operator/moments.wgsl",
    "operator/operator.wgsl",
    "operator/peak.wgsl",
    "operator/power_sum.wgsl",
    "operator/product.wgsl",
    "operator/rank.wgsl",
    "operator/scaled_sum.wgsl",
    "operator/sum.wgsl",
    "sort/count.wgsl",
    "sort/place.wgsl",
    "sort/ranges.wgsl",
    "sort/scan.wgsl",
    "stencil/average.wgsl",
    "stencil/block.wgsl",
    "stencil/fold.wgsl",
    "stencil/staged.wgsl",
    "traversal/audit.wgsl",
    "traversal/fold.wgsl",
    "traversal/indexed.wgsl",
    "traversal/sort.wgsl",
    "traversal/spread.wgsl",
    "traversal/transpose.wgsl",
    "traversal/stencil.wgsl",
    "traversal/unrolled.wgsl",
];

static TEMPLATES: LazyLock<Result<Environment<'static>>> = LazyLock::new(|| templates().map_err(template_error));

fn templates() -> Result<Environment<'static>, minijinja::Error> {
    let mut templates = Environment::new();
    templates.set_syntax(SyntaxConfig::builder().line_statement_prefix("#").build()?);
    templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    templates.set_keep_trailing_newline(true);
    templates.add_filter("word", |value: u32| format!("{value:#x}u"));
    templates.add_filter("pair", |value: u64| format!("U64({:#x}u, {:#x}u)", value as u32, value >> 32));
    templates.add_global("types", Value::from_iter(DType::ALL.map(|dtype| (dtype.name(), describe_type(dtype)))));
    SHADERS.iter().try_for_each(|(path, text)| templates.add_template(path, text))?;
    Ok(templates)
}

fn template_error(error: minijinja::Error) -> Error {
    Error::Driver(format!("a shader template is broken: {error:#}").into())
}

pub(super) fn render(path: &str, values: Value) -> Result<String> {
    let templates = TEMPLATES.as_ref().map_err(Error::clone)?;
    templates.get_template(path).and_then(|template| template.render(values)).map_err(template_error)
}

impl Kernel {
    /// The WGSL text, whose entry point is `main`.
    pub fn source(&self) -> Result<String> {
        let mut next_binding = 1;
        let (mut operands, mut outputs) = (Vec::new(), Vec::new());
        for accessor in &self.operands {
            let operand = describe_accessor(accessor, next_binding);
            next_binding += accessor.chunks;
            outputs.extend((accessor.writes && !matches!(accessor.holds, Holds::Plain(..))).then(|| operand.clone()));
            operands.push(operand);
        }
        let description = self.operator.describe();
        let operator = context! {
            kind => self.operator.kind,
            shader => description.shader,
            state => description.state.members(),
            repeated => self.operator.repeated,
            saves_norm => self.operator.saves_norm,
            input => self.operator.input.name(),
            accumulator => self.operator.accumulator().map(DType::name),
            outputs => Value::from_iter(self.operator.outputs.iter().map(|dtype| dtype.name())),
            long => self.operator.long,
            positions_in_window => self.positions_in_window,
            terms => self.operator.terms(),
        };
        let merges = self.operands.iter().any(|operand| !operand.writes && matches!(operand.holds, Holds::States(_)));
        let stencil_windows = match &self.traversal {
            Traversal::Stencil(stencil) => stencil.lines.iter().map(describe_windows).collect(),
            _ => Vec::new(),
        };
        let values = context! {
            operands, outputs, operator, merges, stencil_windows,
            traversal => self.traversal,
            run => self.traversal.run(),
            guarded => self.guarded,
            params => self.params,
            features => self.features,
        };
        render("kernel.wgsl", values)
    }
}

fn bits_type(size: u64) -> &'static str {
    match size {
        ..=WORD => "u32",
        8 => "U64",
        _ => "vec4<u32>",
    }
}

fn describe_type(dtype: DType) -> Value {
    let width = 8 * dtype.size();
    let exponent_bits = match dtype {
        DType::F16 => 5,
        DType::F64 => 11,
        _ => 8,
    };
    let fraction_bits = (width - 1).saturating_sub(exponent_bits);
    let unsigned = matches!(dtype, DType::Bool | DType::U8 | DType::U32);
    context! {
        name => dtype.name(),
        size => dtype.size(),
        bits => bits_type(dtype.size()),
        real => dtype.real().name(),
        float => dtype.is_float(),
        complex => dtype.is_complex(),
        sign => u64::from(!unsigned) << (width - 1),
        infinity => ((1u64 << exponent_bits) - 1) << fraction_bits,
        format => format!("{exponent_bits}u, {fraction_bits}u"),
    }
}

/// The taps of each result of a line, which are evenly spaced.
fn describe_windows(line: &StencilLine) -> Value {
    // The first offset, the last, and the number of taps that each step has folded.
    let mut spans: Vec<(u64, u64, u64)> = Vec::new();
    for &step in &line.steps {
        spans.push(match step {
            Step::Tap { offset, .. } => (offset, offset, 1),
            Step::Combine(a, b) => (spans[a].0.min(spans[b].0), spans[a].1.max(spans[b].1), spans[a].2 + spans[b].2),
            Step::Identity {} => (0, 0, 0),
        });
    }
    let describe = |(first, last, count): (u64, u64, u64)| {
        context! { first, count, step => (last - first) / count.saturating_sub(1).max(1) }
    };
    line.results.iter().map(|result| describe(spans[result.step])).collect()
}

fn describe_accessor(accessor: &Accessor, binding: u32) -> Value {
    let size = accessor.holds.size();
    let (element_type, unit_type) = match accessor.holds {
        Holds::Elements(_) => (bits_type(size), bits_type(accessor.unit())),
        Holds::States(_) => ("State", "State"),
        Holds::Plain(element, _) => (element, element),
    };
    context! {
        binding, size, element_type, unit_type,
        name => accessor.role,
        plain => matches!(accessor.holds, Holds::Plain(..)),
        reads => !accessor.writes || accessor.updates,
        writes => accessor.writes,
        writable => accessor.writable,
        wide => accessor.wide,
        clamped => accessor.clamped,
        chunks => accessor.chunks,
        items => accessor.items,
        packing => accessor.packing,
        masked => accessor.masked(),
        per_unit => accessor.unit() / size,
        mask => u32::MAX >> (32 - 8 * size.min(WORD)),
    }
}
