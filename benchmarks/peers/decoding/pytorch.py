"""Decoding with transformers."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM
from transformers.utils import logging

use_threads = torch.set_num_threads


@torch.inference_mode()
def decoder(
    folder: Path, weights: str, prompt: list[int], tokens: list[int]
) -> Callable[[], Sequence[torch.Tensor]]:
    logging.disable_progress_bar()
    dtype = getattr(torch, weights)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, use_kernels=False)
    cache = model(torch.tensor([prompt]), logits_to_keep=1).cache

    @torch.inference_mode()
    def decode() -> Sequence[torch.Tensor]:
        steps = [model(torch.tensor([[token]]), cache=cache) for token in tokens]
        cache.crop(-len(tokens))
        return [step.logits[0, -1].float() for step in steps]

    return decode
