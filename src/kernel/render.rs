//! Expands the templates in `shaders/` for a kernel key.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value, context};

use super::access::bits_type;
use super::{Accessor, Holds, Kernel, Operator, Role, Traversal};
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
    "fold/across.wgsl",
    "fold/apply.wgsl",
    "fold/inputs.wgsl",
    "fold/lines.wgsl",
    "fold/load.wgsl",
    "fold/loop.wgsl",
    "fold/merge.wgsl",
    "fold/microtile.wgsl",
    "fold/passing.wgsl",
    "fold/staged.wgsl",
    "fold/states.wgsl",
    "fold/team.wgsl",
    "formula/formulas.wgsl",
    "formula/real.wgsl",
    "formula/typed.wgsl",
    "index/apply.wgsl",
    "index/atomic.wgsl",
    "index/buckets.wgsl",
    "index/carry.wgsl",
    "index/cell.wgsl",
    "index/check.wgsl",
    "index/find.wgsl",
    "index/gather.wgsl",
    "index/keys.wgsl",
    "index/look_up.wgsl",
    "index/partials.wgsl",
    "index/partition.wgsl",
    "index/refold.wgsl",
    "index/search.wgsl",
    "index/segments.wgsl",
    "index/shared.wgsl",
    "index/store.wgsl",
    "index/tree.wgsl",
    "index/update.wgsl",
    "index/wipe.wgsl",
    "lib/atomics.wgsl",
    "lib/convert.wgsl",
    "lib/coordinates.wgsl",
    "lib/count.wgsl",
    "lib/f64.wgsl",
    "lib/fixed_point.wgsl",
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
    "operator/count.wgsl",
    "operator/extreme.wgsl",
    "operator/half_max.wgsl",
    "operator/integer.wgsl",
    "operator/lift_each.wgsl",
    "operator/moments.wgsl",
    "operator/move.wgsl",
    "operator/nan_min.wgsl",
    "operator/operator.wgsl",
    "operator/peak.wgsl",
    "operator/power_sum.wgsl",
    "operator/product.wgsl",
    "operator/scaled_sum.wgsl",
    "operator/softmax.wgsl",
    "operator/sum.wgsl",
    "operator/sums.wgsl",
    "pool_grad/indices.wgsl",
    "pool_grad/lp.wgsl",
    "pool_grad/share.wgsl",
    "pool_grad/windows.wgsl",
    "scan/microtile.wgsl",
    "scan/team.wgsl",
    "segments/offsets.wgsl",
    "segments/range.wgsl",
    "sort/box.wgsl",
    "sort/count.wgsl",
    "sort/digit.wgsl",
    "sort/entry.wgsl",
    "sort/local.wgsl",
    "sort/merge.wgsl",
    "sort/merge_sort.wgsl",
    "sort/place.wgsl",
    "sort/ranges.wgsl",
    "sort/scan.wgsl",
    "sort/select.wgsl",
    "sort/source.wgsl",
    "stencil/average.wgsl",
    "stencil/fold.wgsl",
    "stencil/microtile.wgsl",
    "stencil/packed_argmax.wgsl",
    "stencil/staged.wgsl",
    "stencil/states.wgsl",
    "traversal/fold.wgsl",
    "traversal/grad_gather.wgsl",
    "traversal/grad_scatter.wgsl",
    "traversal/in_cache.wgsl",
    "traversal/indexed.wgsl",
    "traversal/map.wgsl",
    "traversal/offset_check.wgsl",
    "traversal/on_chip.wgsl",
    "traversal/scan.wgsl",
    "traversal/segments.wgsl",
    "traversal/sort.wgsl",
    "traversal/transpose.wgsl",
    "traversal/stencil.wgsl",
    "traversal/window_check.wgsl",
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
        self.source_with_bindings(&Vec::from_iter(0..=self.bindings()))
    }

    /// The number of storage bindings.
    pub fn bindings(&self) -> usize {
        self.operands.iter().map(|operand| operand.chunks as usize).sum()
    }

    /// The same text with other `numbers` for its bindings: first that of the parameters, then those of the operands.
    pub fn source_with_bindings(&self, numbers: &[usize]) -> Result<String> {
        let mut next_binding = 1;
        let (mut operands, mut outputs) = (Vec::new(), Vec::new());
        for accessor in &self.operands {
            let operand = Value::from_serialize(accessor.describe(next_binding));
            next_binding += accessor.chunks;
            let for_each_tap = matches!(accessor.role, Role::Applied(_) | Role::Twin(_) | Role::Partials);
            let is_result = !matches!(accessor.holds, Holds::Plain(..)) && !for_each_tap;
            outputs.extend((accessor.writes && is_result).then(|| operand.clone()));
            operands.push(operand);
        }
        let operator = self.operator.as_ref().map(|operator| self.describe_operator(operator));
        let reports = self.operands.iter().any(|operand| operand.role == Role::Status && operand.writes);
        let merges = self.operands.iter().any(|operand| !operand.writes && matches!(operand.holds, Holds::States(_)));
        // A switch is a word by which a step of a sort skips its work. It is writable if all scratch is one buffer.
        let is_switch = |operand: &&Accessor| matches!(operand.role, Role::Disorder | Role::Counts) && !operand.writes;
        let has_writable_switch = self.operands.iter().filter(is_switch).any(|operand| operand.writable);
        let values = context! {
            operands, outputs, operator, merges, has_writable_switch,
            binding_numbers => numbers,
            traversal => self.traversal,
            run => self.traversal.run(),
            networks => if let Traversal::Sort(sort) = &self.traversal { sort.networks() } else { Value::UNDEFINED },
            reports => reports,
            guarded => self.guarded,
            params => self.params,
            features => self.features,
        };
        render("kernel.wgsl", values)
    }

    fn describe_operator(&self, operator: &Operator) -> Value {
        let description = operator.describe();
        context! {
            kind => operator.kind,
            shader => description.shader,
            state => description.state.members(),
            repeated => operator.repeated,
            saves_norm => operator.saves_norm,
            input => operator.input.name(),
            accumulator => operator.accumulator().map(DType::name),
            has_arithmetic => operator.own_accumulator().is_some(),
            takes_all_terms => description.takes_all_terms,
            formulas => operator.formulas.describe(),
            called_types => operator.formulas.called_types(),
            outputs => Value::from_iter(operator.outputs.iter().map(|dtype| dtype.name())),
            long => operator.long,
            positions_in_window => self.positions_in_window,
            terms => operator.terms(),
        }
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
