"""What makes a network faster on a processor."""

from __future__ import annotations

from typing import Any

import torch

# Layers that every architecture only calls, so that their weights may take oneDNN's own layout.
_PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")


def has_bfloat16() -> bool:
    """Without these instructions, bfloat16 is four times slower than float32."""
    return bool(torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported())


class _OneDnnLinear(torch.nn.Linear):
    """torch would call MKL, which is up to half as fast, above all with few rows."""

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if not inputs.numel():  # an expert that no token chose
            return inputs.new_empty((*inputs.shape[:-1], self.out_features))
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


def speed_up(network: Any) -> None:
    """Changes results only by the order of additions."""
    on_x86 = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    if not on_x86 or network.dtype not in (torch.float32, *[torch.bfloat16] * has_bfloat16()):
        return
    known = type(network).__module__.startswith("transformers.")
    for name, module in network.requires_grad_(False).named_modules():
        if type(module) is torch.nn.Linear:
            module.__class__ = _OneDnnLinear
            if known and name.endswith(_PROJECTIONS):
                packed = torch.ops.mkldnn._reorder_linear_weight(module.weight.data, 64)
                module.weight = torch.nn.Parameter(packed, requires_grad=False)
