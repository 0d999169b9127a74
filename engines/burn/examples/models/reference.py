"""Fetch the weights of ResNet-18 and distilgpt2, and save what PyTorch makes of some inputs with them.

Usage: reference.py FOLDER. The example's command `check` reads that folder.
"""

import shutil
import sys
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from torch.nn.functional import cross_entropy, interpolate
from transformers import AutoModelForCausalLM, AutoTokenizer

RESNET = "timm/resnet18.a1_in1k"
GPT2 = "distilbert/distilgpt2"
TEXT = "The river rose for three days, and on the fourth the bridge was closed to"


def resnet18() -> dict[str, torch.Tensor]:
    model = timm.create_model(f"hf_hub:{RESNET}", pretrained=True)
    # Blurred noise is nearer to a photograph than plain noise is.
    images = interpolate(torch.randn(4, 3, 12, 12), size=64, mode="bilinear")
    labels = torch.randint(1000, (4,))
    logits = model.eval()(images)
    loss = cross_entropy(model.train()(images), labels)
    return {"images": images, "labels": labels.int(), "logits": logits, "loss": loss.reshape(1)}


def distilgpt2() -> dict[str, torch.Tensor]:
    tokens = AutoTokenizer.from_pretrained(GPT2)(TEXT, return_tensors="pt").input_ids
    output = AutoModelForCausalLM.from_pretrained(GPT2).eval()(tokens, labels=tokens)
    return {"tokens": tokens.int(), "logits": output.logits[0], "loss": output.loss.reshape(1)}


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    tensors = {}
    for repository, run in [(RESNET, resnet18), (GPT2, distilgpt2)]:
        shutil.copyfile(hf_hub_download(repository, "model.safetensors"), folder / f"{run.__name__}.safetensors")
        tensors |= {f"{run.__name__}.{name}": tensor.detach().contiguous() for name, tensor in run().items()}
    save_file(tensors, folder / "reference.safetensors")


if __name__ == "__main__":
    main()
