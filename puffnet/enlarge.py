"""From the canvas up to the photo's size, an octave at a time.

Each octave keeps the picture that it is given, and has the network paint only the detail that is finer.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from .colour import luma
from .matching import SAMPLES, sample
from .network import Blend, Network
from .progress import Progress
from .resample import enlarge_window, pad_to, resize, round_up, scaled, smooth
from .scope import Scope
from .tiles import ALIGN, Window, release_freed_memory, windows

BAND = 3  # the radius of the blur that parts the new detail from the picture so far
PHOTO_DETAIL = 0.6  # how much of the photo's own fine detail guides the new marks
NEW_MARKS = 0.4  # at full strength, new fine marks would hide the large ones
WHOLE_PIXELS = 1500**2  # past this, the statistics come from a probe
PROBE_CROPS, PROBE_CROP = 5, 96  # the probe is a square of so many crops a side, of so many pixels
CPU_TILE = 768  # at most. Larger ones are no faster, and leave half a gigabyte more of gaps in the heap
TILES_A_RELEASE = 6  # the memory is slow to get back, so not after each


def octaves(canvas: tuple[int, int], size: tuple[int, int]) -> list[tuple[int, int]]:
    count = max(math.ceil(math.log2(max(size) / max(canvas)) - 0.3), 1)
    return [scaled(size, 0.5**i) for i in reversed(range(count))]


def _probe(read: Callable[[Window], Tensor], size: tuple[int, int]) -> Tensor:
    """Crops from all over a picture, side by side, to stand in for it in the statistics."""

    def spans(length: int) -> list[tuple[int, int]]:
        side = min(PROBE_CROP, length)
        starts = (round((i + 0.5) / PROBE_CROPS * (length - side)) for i in range(PROBE_CROPS))
        return [(start, start + side) for start in starts]

    strips = [[read(Window(y0, x0, y1, x1)) for x0, x1 in spans(size[1])] for y0, y1 in spans(size[0])]
    return torch.cat([torch.cat(strip, dim=3) for strip in strips], dim=2)


def _octave(
    network: Network, painted: Tensor, photo: Tensor, style: Blend, scope: Scope, advance: Callable[[int], None]
) -> Tensor:
    size = (photo.shape[2], photo.shape[3])
    padded = round_up(size, ALIGN)
    contrast = [luma(sample(x, SAMPLES).mT[..., None]).std(correction=0).to(network.where) for x in (painted, photo)]
    gain = PHOTO_DETAIL * (contrast[0] + 0.05) / (contrast[1] + 0.05)

    def layers(window: Window) -> Tensor:
        """The picture so far, and the photo's brightness."""
        brightness = pad_to(luma(window.of(photo).to(network.where)), window.size)
        return torch.cat((enlarge_window(painted, size, window, network.where), brightness), dim=1)

    def refine(both: Tensor, scope: Scope) -> Tensor:
        base, brightness = both.split(3, dim=1)
        guide = base + (brightness - smooth(brightness, BAND)).mul_(gain)
        fresh = network.repaint(network.take(guide), style, scope).float()
        return smooth(base - fresh, BAND).add_(fresh).clamp_(0, 1)

    if math.prod(size) <= WHOLE_PIXELS:
        out = refine(layers(Window(0, 0, *padded)), scope)[..., : size[0], : size[1]].to(photo.device)
        advance(math.prod(size))
        return out

    weight = scope.weight
    if weight is not None:
        whole = weight
        weight = _probe(lambda window: enlarge_window(whole, size, window, network.where), padded)
    refine(_probe(layers, padded), replace(scope, weight=weight))
    out = photo.new_empty(1, *size, 3).permute(0, 3, 1, 2)
    assert scope.tile is not None
    on_cpu = network.where.type == "cpu"
    for count, window in enumerate(windows(*padded, min(scope.tile, CPU_TILE) if on_cpu else scope.tile), 1):
        if on_cpu and count % TILES_A_RELEASE == 0:
            release_freed_memory()
        outer = window.grown(network.halo, *padded)
        part = window.within(outer).of(refine(layers(outer), replace(scope, tile=None, place=(outer, padded))))
        target = window.of(out)
        target.copy_(part[..., : target.shape[2], : target.shape[3]])
        advance(target[0, 0].numel())
    return out


def enlarge(network: Network, painted: Tensor, photo: Tensor, style: Blend, scope: Scope, progress: Progress) -> Tensor:
    """`painted` at the size of `photo`, on its device. Both are 1x3HW in fp32."""
    sizes = octaves((painted.shape[2], painted.shape[3]), (photo.shape[2], photo.shape[3]))
    done, total = 0, sum(map(math.prod, sizes))

    def advance(pixels: int) -> None:
        nonlocal done
        done += pixels
        progress(done / total)

    for size in sizes:
        painted = _octave(
            network, painted, resize(photo, size), style, replace(scope, new_marks=NEW_MARKS, memory={}), advance
        )
    return painted
