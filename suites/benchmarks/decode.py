"""Whole requests: a prompt, then greedy decoding."""

import torch
from torch import Tensor

from perfwatch import bench
from reference.decoder import SHAPES, Decoder, Model

from . import expected
from .hardware import DEVICE, DTYPE, ON_GPU

PROMPT_TOKENS, NEW_TOKENS = (128, 32) if ON_GPU else (8, 8)
LOGIT_ERROR = 0.05 if ON_GPU else 1e-4  # bf16 rounding adds up over the layers


class Generate:
    params = [["1b" if ON_GPU else "tiny"], [8 if ON_GPU else 2]]
    param_names = ["model", "batch"]

    def setup(self, model: str, batch: int) -> None:
        self.model = Model(SHAPES[model], DEVICE, DTYPE)
        self.decoder = Decoder(self.model, batch, PROMPT_TOKENS, NEW_TOKENS)
        self.prompts = torch.randint(self.model.shape.vocabulary, (batch, PROMPT_TOKENS), device=DEVICE)

    def check_logits(self, output: tuple[Tensor, Tensor], model: str, batch: int) -> None:
        # Not tokens against tokens: with random weights, rounding decides between near ties.
        tokens, logits = output
        wanted = expected.next_logits(self.model, tokens[:, :-1])
        error = float((logits.float() - wanted).norm() / wanted.norm())
        assert error <= LOGIT_ERROR, f"wrong logits: relative error {error:.3g}"
        assert torch.equal(tokens[:, :PROMPT_TOKENS], self.prompts), "the prompts were changed"
        assert torch.equal(tokens[:, -1], logits.argmax(-1)), "the last token is not the likeliest"

    @bench.end_to_end(
        tokens=lambda self, model, batch: batch * NEW_TOKENS,
        requests=lambda self, model, batch: batch,
        check=check_logits,
        tags=["decode"],
    )
    def time_generate(self, model: str, batch: int) -> tuple[Tensor, Tensor]:
        return self.decoder.generate(self.prompts)
