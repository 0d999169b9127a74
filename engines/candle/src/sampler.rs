//! Drawing a token on the logits' own device.

use candle_core::{Result, Tensor, bail};
use longstride::{DType, Expr, Operation, SoftmaxOptions, SortOptions};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::storage::compute;

/// candle takes the likeliest token below this temperature.
const LOWEST_TEMPERATURE: f64 = 1e-7;

/// How a token is chosen. The variants are those of `candle_transformers::generation::Sampling`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Sampling {
    /// The likeliest.
    ArgMax,
    /// Any, by the softmax of the logits over the `temperature`.
    All { temperature: f64 },
    /// One of the `k` likeliest.
    TopK { k: usize, temperature: f64 },
    /// One of the fewest likeliest that have the probability `p` together. Outside `0.0..1.0`, `p` keeps all.
    TopP { p: f64, temperature: f64 },
    /// One that passes both tests. As in candle, `p` counts probabilities in the whole vocabulary.
    TopKThenTopP { k: usize, p: f64, temperature: f64 },
    /// The distribution of `All`, or the likeliest at a `temperature` of 0 or less.
    GumbelSoftmax { temperature: f64 },
}

/// A replacement for `candle_transformers::generation::LogitsProcessor` that reads back nothing but the token.
///
/// It draws from the same distributions, but a seed gives other tokens. It has no `sample_f`, whose hook needs the
/// probabilities on the host: change the logits instead.
#[derive(Clone, Debug)]
pub struct LogitsProcessor {
    random: StdRng,
    sampling: Sampling,
}

impl LogitsProcessor {
    /// Takes the likeliest token without a `temperature`, and otherwise draws one, within `top_p` if that is given.
    #[must_use]
    pub fn new(seed: u64, temperature: Option<f64>, top_p: Option<f64>) -> Self {
        let sampling = match temperature {
            None | Some(..LOWEST_TEMPERATURE) => Sampling::ArgMax,
            Some(temperature) => Sampling::TopP { p: top_p.unwrap_or(1.0), temperature },
        };
        Self::from_sampling(seed, sampling)
    }

    /// Chooses as `sampling` says.
    #[must_use]
    pub fn from_sampling(seed: u64, sampling: Sampling) -> Self {
        Self { random: StdRng::seed_from_u64(seed), sampling }
    }

    /// The next token, from one floating-point logit for each of the vocabulary.
    ///
    /// # Errors
    /// For logits of another rank, a temperature that is not above 0, a `k` of 0, and a draw from logits that have no
    /// softmax: with a NaN or plus infinity, or with nothing above minus infinity.
    pub fn sample(&mut self, logits: &Tensor) -> Result<u32> {
        let len = logits.dims1()?;
        let (k, p, temperature) = match self.sampling {
            Sampling::ArgMax | Sampling::GumbelSoftmax { temperature: ..=0.0 } => {
                return token(logits, |it| it.argmax(0));
            }
            Sampling::All { temperature } | Sampling::GumbelSoftmax { temperature } => (len, 1.0, temperature),
            Sampling::TopK { k, temperature } => (k, 1.0, temperature),
            Sampling::TopP { p, temperature } => (len, p, temperature),
            Sampling::TopKThenTopP { k, p, temperature } => (k, p, temperature),
        };
        if temperature.is_nan() || temperature <= 0.0 {
            bail!("the temperature is {temperature}, but must be above 0");
        }
        if k == 0 || len == 0 {
            bail!("k is {k} and there are {len} logits, but both must be at least 1");
        }
        let draw = Draw { k: (k < len).then_some(k as u64), p: (p > 0.0 && p < 1.0).then_some(p), temperature };
        let fraction = self.random.random();
        token(logits, |logits| draw.at(logits, fraction))
    }
}

/// Reads the one `i64` that `choose` gives, which is negative if there is nothing to choose.
fn token(
    logits: &Tensor,
    choose: impl FnOnce(&longstride::Tensor) -> longstride::Result<longstride::Tensor>,
) -> Result<u32> {
    let (tokens, _) = compute(&[logits], &[], |inputs, _| choose(&inputs[0])?.to_vec::<i64>())?;
    match tokens[0].try_into() {
        Ok(token) => Ok(token),
        Err(_) => bail!("the logits have no softmax: one is NaN or plus infinity, or all are minus infinity"),
    }
}

struct Draw {
    k: Option<u64>,
    p: Option<f64>,
    temperature: f64,
}

impl Draw {
    /// Laid end to end, the probabilities of the tokens that are kept give each an interval. This finds the one at a
    /// `fraction` of their length.
    fn at(&self, logits: &longstride::Tensor, fraction: f32) -> longstride::Result<longstride::Tensor> {
        let all = logits.softmax(SoftmaxOptions::from(0).scale(self.temperature.recip()).dtype(DType::F32))?;
        let (shares, tokens) = match (self.k, self.p) {
            (Some(k), _) => all.topk(k, 0).map(|(shares, tokens)| (shares, Some(tokens)))?,
            (None, Some(_)) => {
                all.sort(SortOptions::from(0).descending(true)).map(|(shares, tokens)| (shares, Some(tokens)))?
            }
            (None, None) => (all, None),
        };
        let ends = shares.cumsum(0)?;

        // Roundings can give an interval to a token that has no share, so those are left out by name.
        let [share, end, length] = Expr::inputs();
        let is_kept = share.greater(0) & (&end - &share).less(self.p.unwrap_or(f64::INFINITY));
        let total = Operation::amax(0).of(is_kept.select(&end, 0))?.run(&[&shares, &ends])?.remove(0);
        let is_past = share.greater(0) & end.greater(length * f64::from(fraction));
        let rank = Operation::argmax(0).of(is_past)?.run(&[&shares, &ends, &total])?.remove(0).reshape(&[1])?;
        let token = tokens.map_or(Ok(rank.clone()), |tokens| tokens.gather(0, &rank))?;

        let [token_of, length] = Expr::inputs();
        Ok(Operation::map(length.greater(0).select(token_of, -1))?.run(&[&token, &total])?.remove(0))
    }
}
