"""Kernels that draw random numbers. An operator and its ``Like`` form share one."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor


def normal(
    like: Tensor | None = None,
    *,
    generator: Generator,
    dtype: str = "",
    mean: float = 0,
    scale: float = 1,
    shape: Sequence[int] = (),
) -> Tensor:
    return _blank(like, shape, dtype, generator).normal_(mean, scale, generator=generator)


def uniform(
    like: Tensor | None = None,
    *,
    generator: Generator,
    dtype: str = "",
    high: float = 1,
    low: float = 0,
    shape: Sequence[int] = (),
) -> Tensor:
    return _blank(like, shape, dtype, generator).uniform_(low, high, generator=generator)


def bernoulli(chances: Tensor, *, generator: Generator, dtype: str = "") -> Tensor:
    drawn = torch.bernoulli(chances, generator=generator)
    return drawn.to(getattr(torch, dtype)) if dtype else drawn


def multinomial(
    logits: Tensor, *, generator: Generator, dtype: str = "int32", sample_size: int = 1
) -> Tensor:
    chances = logits.softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
    drawn = torch.multinomial(chances, sample_size, replacement=True, generator=generator)
    return drawn.to(getattr(torch, dtype))


def _blank(like: Tensor | None, shape: Sequence[int], dtype: str, generator: Generator) -> Tensor:
    if like is None:
        return torch.empty(shape, dtype=getattr(torch, dtype or "float32"), device=generator.device)
    return like.new_empty(like.shape, dtype=getattr(torch, dtype) if dtype else like.dtype)
