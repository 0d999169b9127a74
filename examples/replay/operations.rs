//! From a case's name and arguments to an operation.

use std::f64::consts::FRAC_1_SQRT_2;

use anyhow::{Context, Result, bail};
use longstride::{Combine, DType, Dims, Divisor, IndexDim, Indices, Operation, Scalar, Window};
use longstride::{Expr, LossOptions, LossReduction, NormOptions, SoftmaxOptions};
use longstride::{ScanOptions, SegmentOptions, SortOptions, TopkOptions};
use num_complex::Complex64;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub type Object = Map<String, Value>;

/// `type_of` gives the type of each of the case's inputs.
pub fn parse(name: &str, args: &Object, type_of: impl Fn(&str) -> Option<DType>) -> Result<Operation> {
    let (args, input) = (Args(args), type_of("input"));
    let [weight, bias, mask, order] = ["weight", "bias", "mask", "order"].map(|name| type_of(name).is_some());
    let norm = || anyhow::Ok(NormOptions::new(args.real("eps")?).weight(weight).bias(bias).statistics(args.saves()?));
    let [a, b] = Expr::inputs();
    let size = |name| args.get::<Vec<u64>>(name);
    Ok(match name {
        "contiguous" => Operation::cast(args.dtype()?.or(input).context("no input")?),

        "max_pool" => Operation::max_pool(&args.window()?, args.indices()?),
        "avg_pool" => Operation::avg_pool(&args.window()?, args.divisor()?),
        "lp_pool" => Operation::lp_pool(&args.window()?, args.real("p")?),
        "adaptive_max_pool" => Operation::adaptive_max_pool(&size("output_size")?, args.indices()?),
        "adaptive_avg_pool" => Operation::adaptive_avg_pool(&size("output_size")?),
        "fractional_max_pool" => {
            Operation::fractional_max_pool(&size("kernel")?, &size("output_size")?, Some(Indices::I64))
        }
        "max_unpool" => Operation::max_unpool(&size("output_size")?),

        "sum" => Operation::sum(args.dims()?),
        "nansum" => Operation::nansum(args.dims()?),
        "mean" => Operation::mean(args.dims()?),
        "nanmean" => Operation::nanmean(args.dims()?),
        "prod" => Operation::prod(args.dims()?),
        "amax" => Operation::amax(args.dims()?),
        "amin" => Operation::amin(args.dims()?),
        "aminmax" => Operation::aminmax(args.dims()?),
        "max" => Operation::max(args.dims()?),
        "min" => Operation::min(args.dims()?),
        "argmax" => Operation::argmax(args.dims()?),
        "argmin" => Operation::argmin(args.dims()?),
        "var" => Operation::var(args.dims()?, args.real("correction")?),
        "nanvar" => Operation::nanvar(args.dims()?, args.real("correction")?),
        "nanstd" => Operation::nanstd(args.dims()?, args.real("correction")?),
        "std" => Operation::std(args.dims()?, args.real("correction")?),
        "var_mean" => Operation::var_mean(args.dims()?, args.real("correction")?),
        "norm" => Operation::norm(args.dims()?, args.real("p")?),
        "logsumexp" => Operation::logsumexp(args.dims()?),
        "any" => Operation::any(args.dims()?),
        "all" => Operation::all(args.dims()?),
        "count_nonzero" => Operation::count_nonzero(args.dims()?),

        "index_select" => Operation::index_select(args.index_dim()?),
        "index_fill" => Operation::index_fill(args.index_dim()?, args.scalar("value")?),
        "index_copy" => Operation::index_copy(args.index_dim()?),
        "index_add" => Operation::index_add(args.index_dim()?, args.scalar("alpha")?),
        "index_reduce" => Operation::index_reduce(args.index_dim()?, args.combine()?, args.get("include_self")?),
        "gather" => Operation::gather(args.index_dim()?),
        "scatter" => Operation::scatter(args.index_dim()?),
        "scatter_add" => Operation::scatter_add(args.index_dim()?),
        "scatter_reduce" => Operation::scatter_reduce(args.index_dim()?, args.combine()?, args.get("include_self")?),

        "add" => Operation::map(a + b)?,
        "gelu" => Operation::map(0.5 * &a * (1.0 + (&a * FRAC_1_SQRT_2).erf()))?,
        "swiglu" => Operation::map(&a * a.sigmoid() * b)?,

        "softmax" => Operation::softmax(args.softmax()?.mask(mask)),
        "log_softmax" => Operation::log_softmax(args.softmax()?.mask(mask)),
        "layer_norm" => Operation::layer_norm(args.get("normalized")?, norm()?),
        "rms_norm" => Operation::rms_norm(args.get("normalized")?, norm()?),
        "group_norm" => Operation::group_norm(args.get("groups")?, norm()?),
        "batch_norm" => Operation::batch_norm(norm()?),
        "cross_entropy" => Operation::cross_entropy(args.loss()?.weight(weight)),

        "cumsum" => Operation::cumsum(args.scan()?),
        "cumprod" => Operation::cumprod(args.scan()?),
        "logcumsumexp" => Operation::logcumsumexp(args.scan()?),
        "cummax" => Operation::cummax(args.scan()?),
        "cummin" => Operation::cummin(args.scan()?),
        "sort" => Operation::sort(args.sort()?),
        "argsort" => Operation::argsort(args.sort()?),
        "topk" => Operation::topk(args.get("k")?, args.topk()?),
        "segment_reduce" => Operation::segment_reduce(args.segments()?.order(order), args.combine()?),
        _ => bail!("there is no operation named {name}"),
    })
}

/// The forward operation of a backward case, and arguments under which it returns what its backward pass needs.
pub fn forward_of<'a>(operation: &'a str, args: &Object) -> Option<(&'a str, Object)> {
    let mut args = args.clone();
    args.extend(["indices", "statistics"].map(|name| (name.into(), true.into())));
    Some((operation.strip_suffix("_backward")?, args))
}

/// The library's names for an input of a case. The backward case of a softmax is given the forward output as its input.
pub fn input_names<'a>(operation: &str, name: &'a str) -> Vec<&'a str> {
    match (operation, name) {
        ("softmax" | "log_softmax", "bias") => vec!["mask"],
        ("softmax_backward" | "log_softmax_backward", "input") => vec!["input", "output"],
        _ => vec![name],
    }
}

/// The name under which an output is reported.
pub fn reported_name(place: usize, name: &str) -> &str {
    if place == 0 { "output" } else { name.trim_start_matches("grad_") }
}

struct Args<'a>(&'a Object);

impl Args<'_> {
    /// A missing argument counts as null.
    fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        T::deserialize(self.0.get(name).unwrap_or(&Value::Null)).with_context(|| format!("invalid {name}"))
    }

    fn scalar(&self, name: &str) -> Result<Scalar> {
        scalar(&self.get(name)?).with_context(|| format!("invalid {name}"))
    }

    fn real(&self, name: &str) -> Result<f64> {
        match self.scalar(name)? {
            Scalar::Integer(value) => Ok(value as f64),
            Scalar::Real(value) => Ok(value),
            _ => bail!("{name} must be real"),
        }
    }

    fn dtype(&self) -> Result<Option<DType>> {
        self.get::<Option<String>>("dtype")?.as_deref().map(dtype).transpose()
    }

    fn window(&self) -> Result<Window> {
        Ok(Window::new(self.get::<Vec<_>>("kernel")?)
            .stride(self.get::<Vec<_>>("stride")?)
            .dilation(self.get::<Vec<_>>("dilation")?)
            .asymmetric_padding(self.get::<Vec<_>>("padding")?)
            .ceil_mode(self.get("ceil_mode")?))
    }

    fn indices(&self) -> Result<Option<Indices>> {
        let indices = match self.get::<Option<String>>("index_dtype")?.as_deref() {
            None | Some("i64") => Indices::I64,
            Some("i32") => Indices::I32,
            Some("compact") => Indices::Compact,
            Some(other) => bail!("index_dtype must be compact, i32 or i64, not {other}"),
        };
        Ok(self.get::<bool>("indices")?.then_some(indices))
    }

    fn divisor(&self) -> Result<Divisor> {
        let taps = if self.get("count_include_pad")? { Divisor::TapsInPaddedInput } else { Divisor::TapsInInput };
        Ok(self.get::<Option<i64>>("divisor")?.map_or(taps, Divisor::Fixed))
    }

    /// A missing flag is not set.
    fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.get::<Option<bool>>(name)?.unwrap_or(false))
    }

    fn saves(&self) -> Result<bool> {
        self.flag("statistics")
    }

    fn softmax(&self) -> Result<SoftmaxOptions> {
        let options = SoftmaxOptions::from(self.get::<isize>("dim")?);
        let options = self.get::<Option<f64>>("scale")?.into_iter().fold(options, SoftmaxOptions::scale);
        Ok(self.dtype()?.into_iter().fold(options, SoftmaxOptions::dtype))
    }

    fn loss(&self) -> Result<LossOptions> {
        let options = LossOptions::from(match self.get::<String>("reduction")?.as_str() {
            "none" => LossReduction::None,
            "mean" => LossReduction::Mean,
            "sum" => LossReduction::Sum,
            other => bail!("there is no reduction named {other}"),
        });
        Ok(options.ignore(self.get("ignore_index")?).smoothing(self.real("label_smoothing")?).statistics(self.saves()?))
    }

    fn dims(&self) -> Result<Dims> {
        let dims = self.get::<Option<isize>>("dim")?.map(|dim| vec![dim]).or(self.get("dims")?);
        let dims = dims.as_deref().map_or(Dims::ALL, Dims::from).keepdim(self.get("keepdim")?);
        Ok(self.dtype()?.into_iter().fold(dims, Dims::dtype))
    }

    fn index_dim(&self) -> Result<IndexDim> {
        let dim = IndexDim::from(self.get::<isize>("dim")?).wrap(self.get::<Option<bool>>("wrap")?.unwrap_or(true));
        Ok(self.get::<Option<i64>>("ignore")?.into_iter().fold(dim, IndexDim::ignore))
    }

    fn scan(&self) -> Result<ScanOptions> {
        let options = ScanOptions::from(self.get::<isize>("dim")?);
        let options = options.exclusive(self.flag("exclusive")?).reverse(self.flag("reverse")?);
        Ok(self.dtype()?.into_iter().fold(options, ScanOptions::dtype))
    }

    fn sort(&self) -> Result<SortOptions> {
        let options = SortOptions::from(self.get::<isize>("dim")?).descending(self.flag("descending")?);
        Ok(self.dtype()?.into_iter().fold(options, SortOptions::dtype))
    }

    fn topk(&self) -> Result<TopkOptions> {
        let options = TopkOptions::from(self.get::<isize>("dim")?).largest(self.get("largest")?);
        Ok(self.dtype()?.into_iter().fold(options, TopkOptions::dtype))
    }

    fn segments(&self) -> Result<SegmentOptions> {
        Ok(self.get::<isize>("dim")?.into())
    }

    fn combine(&self) -> Result<Combine> {
        Ok(match self.get::<String>("reduce")?.as_str() {
            "sum" => Combine::Sum,
            "prod" => Combine::Prod,
            "mean" => Combine::Mean,
            "amax" => Combine::Amax,
            "amin" => Combine::Amin,
            other => bail!("there is no reduce named {other}"),
        })
    }
}

pub fn dtype(name: &str) -> Result<DType> {
    DType::ALL.into_iter().find(|dtype| dtype.name() == name).with_context(|| format!("there is no type named {name}"))
}

/// A number, a boolean, a string such as `"nan"` or `"-inf"`, or `[re, im]`.
pub fn scalar(value: &Value) -> Result<Scalar> {
    let real = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let scalar = match value.as_array().map(Vec::as_slice) {
        Some([re, im]) => real(re).zip(real(im)).map(|(re, im)| Complex64::new(re, im).into()),
        _ => value.as_bool().map(Scalar::from).or(value.as_i64().map(Scalar::from)).or(real(value).map(Scalar::from)),
    };
    scalar.with_context(|| format!("{value} is not a scalar"))
}
