"""Fetch the weights of ResNet-18 and distilgpt2, and save what PyTorch makes of some inputs with them in float64.

Usage: reference.py FOLDER. The example's command `check` reads that folder.
"""

import sys
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file
from torch.nn.functional import cross_entropy, interpolate
from transformers import AutoModelForCausalLM, AutoTokenizer

RESNET = "timm/resnet18.a1_in1k"
GPT2 = "distilbert/distilgpt2"
# burn keeps a tensor in one binding, and lavapipe's have 128 MiB. So the rarest 10,257 tokens are left out.
VOCABULARY = 40_000
TEXT = "The river rose for three days, and on the fourth the bridge was closed to"

Tensors = dict[str, torch.Tensor]


def gradients(model: torch.nn.Module, loss: torch.Tensor) -> Tensors:
    """A checkpoint that has the gradient of each weight in its place."""
    loss.backward()
    return {**model.state_dict(), **{name: weight.grad for name, weight in model.named_parameters()}}


def resnet18() -> dict[str, Tensors]:
    model = timm.create_model(f"hf_hub:{RESNET}", pretrained=True).double()
    # A training step changes the running statistics.
    weights = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    # Blurred noise is nearer to a photograph than plain noise is.
    images = interpolate(torch.randn(4, 3, 12, 12), size=64, mode="bilinear").double()
    labels = torch.randint(1000, (4,))
    logits = model.eval()(images)
    loss = cross_entropy(model.train()(images), labels)
    results = {"images": images, "labels": labels, "logits": logits, "loss": loss.reshape(1)}
    return {"weights": weights, "results": results, "gradients": gradients(model, loss)}


def distilgpt2() -> dict[str, Tensors]:
    model = AutoModelForCausalLM.from_pretrained(GPT2).double().eval()
    model.resize_token_embeddings(VOCABULARY)
    tokens = AutoTokenizer.from_pretrained(GPT2)(TEXT, return_tensors="pt").input_ids
    logits = model(tokens).logits[0]
    loss = cross_entropy(logits[:-1], tokens[0, 1:])
    results = {"tokens": tokens, "logits": logits, "loss": loss.reshape(1)}
    return {"weights": model.transformer.state_dict(), "results": results, "gradients": gradients(model.transformer, loss)}


def narrowed(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to(torch.float32 if tensor.is_floating_point() else torch.int32).contiguous()


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    for run in [resnet18, distilgpt2]:
        for part, tensors in run().items():
            save_file({name: narrowed(it) for name, it in tensors.items()}, folder / f"{run.__name__}.{part}.safetensors")


if __name__ == "__main__":
    main()
