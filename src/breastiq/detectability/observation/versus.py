"""The second condition of a comparison."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from breastiq.base.memory import require_memory
from breastiq.base.progress import track
from breastiq.base.user_code import UserFunction, name_of, read_scripts
from breastiq.detectability.observation.stacks import RegionStacks
from breastiq.images.stacks import Stack


def denoised_copy(condition: RegionStacks, denoiser: str | Callable[..., Any]) -> RegionStacks:
    """The same cases, each after the user's function."""
    function = UserFunction(denoiser, {}, read_scripts([denoiser]), thread_safe=False)
    stacks, name = (condition.present, condition.absent), name_of(denoiser).rpartition(":")[2]
    require_memory(sum(4 * math.prod(s.shape) for s in stacks), "The denoised regions", "Use fewer regions.")

    def through(stack: Stack) -> Stack:
        values = np.empty(stack.shape, np.float32)
        regions = (region for chunk in stack.chunks() for region in chunk)
        for index, region in enumerate(track(regions, "Denoising", len(stack))):
            values[index] = function(region.shape, region.astype(np.promote_types(region.dtype, np.float32)))
        return Stack.of(values, f"{stack.name} after {name}")

    return replace(condition, name=name, present=through(stacks[0]), absent=through(stacks[1]), warnings=())


def described_like(first: RegionStacks, second: RegionStacks) -> RegionStacks:
    """Plain copies of a region set's stacks keep what its sidecar said, so that both are read alike."""
    if second.centred or first.absent.shape != second.absent.shape:
        return second
    known = {"centred": first.centred, "signal": first.signal, "window": first.window}
    return replace(second, pixel_mm=second.pixel_mm or first.pixel_mm, **known)  # type: ignore[arg-type]


def named_apart(first: RegionStacks, second: RegionStacks) -> tuple[RegionStacks, RegionStacks]:
    """Two sets of one lesion have one name, so their folders, or else their order, tell them apart."""
    if first.name != second.name:
        return first, second
    known = first.folder and second.folder and first.folder != second.folder
    one, other = (first.folder, second.folder) if known else ("first", "second")
    return replace(first, name=f"{first.name} ({one})"), replace(second, name=f"{second.name} ({other})")
