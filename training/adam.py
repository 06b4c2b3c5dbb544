"""Torch's fused Adam, without its `Optimizer` class, which takes as long to import as torch."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

_STATE_KEYS = "exp_avg", "exp_avg_sq", "step"
_OPTIONS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0, "maximize": False}


class Adam:
    """Updates the parameters of `module` that have a gradient."""

    def __init__(self, module: nn.Module, eps: float = 1e-8) -> None:
        self.parameters, self._eps = list(module.parameters()), eps
        #: For each parameter's name, the keys of `torch.optim.Adam`'s state.
        self.state: dict[str, Any] = {name: {} for name, _ in module.named_parameters()}

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self, learning_rate: float | Tensor, max_gradient_norm: float | None = None) -> None:
        """Update the parameters in place, after clipping the gradient to `max_gradient_norm`."""
        pairs = zip(self.parameters, self.state.values(), strict=True)
        if not (trained := [pair for pair in pairs if pair[0].grad is not None]):
            return
        for parameter, state in trained:
            if not state:
                state.update({key: torch.zeros_like(parameter) for key in _STATE_KEYS[:2]})
                state["step"] = parameter.new_zeros(())
        parameters: Any = [parameter for parameter, _ in trained]
        gradients: Any = [parameter.grad for parameter in parameters]
        means, squares, steps = ([state[key] for _, state in trained] for key in _STATE_KEYS)
        options: dict[str, Any] = _OPTIONS | {"lr": learning_rate, "eps": self._eps}
        if max_gradient_norm:  # `clip_grad_norm_` would take longer than the step itself
            norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
            options["grad_scale"] = (norm / max_gradient_norm).clamp(min=1)
        adam(parameters, gradients, means, squares, [], steps, fused=True, amsgrad=False, **options)
