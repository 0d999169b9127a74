//! GPT-2 with the six blocks of distilgpt2, and no dropout.

use burn::module::{Initializer, Module};
use burn::nn::{Embedding, EmbeddingConfig, Linear, LinearConfig};
use burn::tensor::activation::gelu_approximate;
use burn::tensor::module::embedding;
use burn::tensor::{Bool, Device, Int, Tensor};
use longstride_burn::activation::softmax;
use longstride_burn::nn::{LayerNorm, LayerNormConfig};

use crate::covered::{covered, cross_entropy};

pub const VOCABULARY: u16 = 50_257;
pub const POSITIONS: usize = 1024;
const WIDTH: usize = 768;
const HEADS: usize = 12;
const BLOCKS: usize = 6;

/// Patterns of the checkpoint's names, and ours for them. Its linear layers have burn's layout already.
pub const NAMES: [(&str, &str); 5] = [
    (r"(ln_.)\.weight", "$1.gamma"),
    (r"(ln_.)\.bias", "$1.beta"),
    (r"attn\.c_attn", "project"),
    (r"attn\.c_proj", "merge"),
    (r"mlp\.", ""),
];

#[derive(Module, Debug)]
struct Block {
    ln_1: LayerNorm,
    project: Linear,
    merge: Linear,
    ln_2: LayerNorm,
    c_fc: Linear,
    c_proj: Linear,
}

impl Block {
    fn new(device: &Device) -> Self {
        let linear = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
        Self {
            ln_1: LayerNormConfig::new(WIDTH).init(device),
            project: linear(WIDTH, 3 * WIDTH),
            merge: linear(WIDTH, WIDTH),
            ln_2: LayerNormConfig::new(WIDTH).init(device),
            c_fc: linear(WIDTH, 4 * WIDTH),
            c_proj: linear(4 * WIDTH, WIDTH),
        }
    }

    fn forward(&self, x: Tensor<3>, future: &Tensor<4, Bool>) -> Tensor<3> {
        let [batch, len, _] = x.dims();
        let projected = self.project.forward(normalize(&self.ln_1, x.clone()));
        let [queries, keys, values] = [0, 1, 2].map(|part| {
            projected.clone().narrow(2, part * WIDTH, WIDTH).reshape([batch, len, HEADS, WIDTH / HEADS]).swap_dims(1, 2)
        });
        let scores = queries.matmul(keys.transpose()) * ((WIDTH / HEADS) as f64).powf(-0.5);
        let shares = covered("softmax", &(), scores.mask_fill(future.clone(), -1e4), |(), x| softmax(x, 3));
        let x = x + self.merge.forward(shares.matmul(values).swap_dims(1, 2).reshape([batch, len, WIDTH]));
        x.clone() + self.c_proj.forward(gelu_approximate(self.c_fc.forward(normalize(&self.ln_2, x))))
    }
}

fn normalize(norm: &LayerNorm, x: Tensor<3>) -> Tensor<3> {
    covered("layer norm", norm, x, LayerNorm::forward)
}

#[derive(Module, Debug)]
pub struct Gpt2 {
    wte: Embedding,
    wpe: Embedding,
    h: Vec<Block>,
    ln_f: LayerNorm,
}

impl Gpt2 {
    pub fn new(vocabulary: usize, device: &Device) -> Self {
        let small = || Initializer::Normal { mean: 0.0, std: 0.02 };
        let table = |rows| EmbeddingConfig::new(rows, WIDTH).with_initializer(small()).init(device);
        let h = (0..BLOCKS).map(|_| Block::new(device)).collect();
        Self { wte: table(vocabulary), wpe: table(POSITIONS), h, ln_f: LayerNormConfig::new(WIDTH).init(device) }
    }

    /// The logits of the token after each, as `[batch * len, vocabulary]`.
    pub fn forward(&self, tokens: Tensor<2, Int>) -> Tensor<2> {
        let [batch, len] = tokens.dims();
        let future = Tensor::<2, Bool>::tril_mask([len, len], 0, &tokens.device()).unsqueeze();
        let x = covered("embedding", &tokens, self.wte.weight.val(), |tokens, table| embedding(table, tokens.clone()));
        let x = x + self.wpe.weight.val().narrow(0, 0, len).unsqueeze();
        let x = self.h.iter().fold(x, |x, block| block.forward(x, &future));
        normalize(&self.ln_f, x).reshape([batch * len, WIDTH]).matmul(self.wte.weight.val().transpose())
    }

    /// The loss of predicting each of `tokens` but the first.
    pub fn loss(&self, tokens: Tensor<2, Int>) -> Tensor<1> {
        let len = tokens.dims()[1] - 1;
        cross_entropy(self.forward(tokens.clone().narrow(1, 0, len)), tokens.narrow(1, 1, len).flatten(0, 1))
    }
}
