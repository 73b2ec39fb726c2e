"""MorphContrast's three auxiliary losses.

Which tiles are positives or negatives depends only on their patient and morphology. So each tile's
similarities are summed once for each such group, and no tile-by-tile mask is ever built.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

PATIENTS = 3  # an anchor and its two partners
STRIP_ROWS = 256


class _GroupSums(torch.autograd.Function):
    """(exp(z zᵀ / temperature), less its diagonal) @ groups.

    The matrix is symmetric, so only its upper half is made, in strips that start on the diagonal.
    """

    @staticmethod
    def forward(ctx: Any, z: Tensor, groups: Tensor, temperature: float) -> Tensor:
        low, scaled = z.to(groups.dtype), (z / temperature).to(groups.dtype).mT.contiguous()
        step = STRIP_ROWS if z.is_cpu else z.shape[1]
        sums, strips = z.new_zeros(groups.shape), []
        for start in range(0, z.shape[1], step):
            strip = torch.bmm(low[:, start : start + step], scaled[..., start:]).exp_()
            strip.diagonal(dim1=1, dim2=2).zero_()
            _add_product(sums, strip, groups)
            strips.append(strip)
        ctx.save_for_backward(low, groups, *strips)
        ctx.temperature = temperature
        return sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        low, groups, *strips = ctx.saved_tensors
        scaled = (upstream / ctx.temperature).to(groups.dtype)
        left, right = torch.cat([scaled, groups], 2), torch.cat([groups.mT, scaled.mT], 1)
        d_z = upstream.new_zeros(low.shape)
        for strip in strips:
            start = low.shape[1] - strip.shape[2]
            both_ways = torch.bmm(left[:, start : start + strip.shape[1]], right[..., start:])
            _add_product(d_z, both_ways.mul_(strip), low)
        return d_z, None, None


def _add_product(total: Tensor, strip: Tensor, rows: Tensor) -> None:
    """Add the part of `matrix @ rows` that comes from this strip and from its mirror image."""
    height, start = strip.shape[1], rows.shape[1] - strip.shape[2]
    end = start + height
    total[:, start:end] += torch.bmm(strip, rows[:, start:])
    if end < rows.shape[1]:
        total[:, end:] += torch.bmm(strip[..., height:].mT, rows[:, start:end])


def auxiliary_losses(
    z: Tensor,
    patient: Tensor,
    morphology: Tensor,
    outcome: Tensor,
    classes: int,
    temperature: float,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Each example's intra-patient, inter-patient and diversity loss.

    `z` is examples by tiles by width, of unit length. `patient` (0 to 2, or -1 for padding) and
    `morphology` (below `classes`) are examples by tiles; `outcome` is examples by patients.
    """
    owner = (patient[..., None] == torch.arange(PATIENTS, device=z.device)).float()
    kind = (morphology[..., None] == torch.arange(classes, device=z.device)).float()
    groups = (owner[..., None] * kind[..., None, :]).flatten(2)
    sums = _GroupSums.apply(z, groups.to(dtype), temperature).unflatten(2, (PATIENTS, classes))
    same = (sums * kind[:, :, None]).sum(3)  # for each tile and patient, over its own morphology
    other = (sums * (1 - kind[:, :, None])).sum(3)

    concordant = torch.bmm(owner, (outcome[:, :, None] == outcome[:, None]).float())
    positive = torch.stack([same * owner, same * (concordant - owner)]).sum(3)
    negative = torch.stack([other * owner, same * (1 - concordant) + other]).sum(3)
    # A sum of exponentials is zero only over no tiles.
    counted = (positive > 0) & (negative > 0)
    cost = torch.log1p(negative.where(counted, 0) / positive.where(counted, 1))
    contrasts = cost.sum(2) / counted.sum(2).clamp(min=1)

    # Over n unit vectors, the cosines of distinct pairs add up to |Σz|² - n.
    tiles = owner.sum(1)
    pairs = tiles * (tiles - 1)
    cosine = (torch.bmm(owner.mT, z).square().sum(2) - tiles) / pairs.clamp(min=1) * (pairs > 0)
    diversity = cosine.sum(1) / (pairs > 0).sum(1).clamp(min=1)
    return torch.stack([*contrasts, diversity], 1)
