"""Folders as they are, cut into crops. Every crop follows from the seed and its number alone, so a run can resume."""

import math
import random
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count
from pathlib import Path
from statistics import mean
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..puffnet.errors import PuffNetError
from ..puffnet.files import files_in
from ..puffnet.images import IMAGE_SUFFIXES, open_image, to_levels, to_pil, to_srgb, to_tensor
from ..puffnet.inputs import hide, split_alpha
from .mock_styles import mock

SHORT_SIDE = 768  # no recipe looks closer than this
CHECKED_UP_FRONT = 64  # a folder of no more files than this is read through before training starts
HELD_SHARE = 0.25  # of a GPU's free memory that decoded pictures may take
SAMPLED = 32  # pictures from which their size is judged

Picture = str | Image.Image


@lru_cache(CHECKED_UP_FRONT)
def _opened(path: str) -> Image.Image:
    return _reduced(open_image(path, at_least=SHORT_SIDE))


def _reduced(image: Image.Image) -> Image.Image:
    return image.reduce(max(min(image.size) // SHORT_SIDE, 1))


@lru_cache(4)
def _order(length: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed % 2**64, epoch]).permutation(length)


class Pictures:
    """Files, or images in memory. A file that cannot be read is skipped, and noted in `skipped`."""

    def __init__(self, items: Sequence[Picture]) -> None:
        self.items = items
        self.skipped: dict[str, str] = {}
        self.held: dict[int, Tensor] = {}

    @staticmethod
    def at(path: str) -> "Pictures":
        if not Path(path).exists():
            raise PuffNetError(f"{path}: no such folder.")
        pictures = Pictures([path] if Path(path).is_file() else files_in(path, IMAGE_SUFFIXES))
        readable = (pictures.open(i) is not None for i in range(len(pictures)))
        if not (sum(readable) if len(pictures) <= CHECKED_UP_FRONT else any(readable)):
            raise PuffNetError(f"{path}: no images in it that can be read. {next(iter(pictures.skipped.values()), '')}")
        return pictures

    @staticmethod
    def of(images: Tensor) -> "Pictures":
        return Pictures([_reduced(to_srgb(to_pil(image))) for image in images.split(1)])

    def __len__(self) -> int:
        return len(self.items)

    def open(self, index: int) -> Image.Image | None:
        item = self.items[index]
        if not isinstance(item, str):
            return item
        try:
            return None if item in self.skipped else _opened(item)
        except PuffNetError as error:
            self.skipped[item] = str(error)
            return None

    def _readable(self, number: int, seed: int) -> int:
        """Each epoch goes through all of the pictures in a new order. The next good one stands in for a bad one."""
        epoch, place = divmod(number, len(self))
        order = _order(len(self), seed, epoch)
        for step in range(len(self)):
            if (index := int(order[(place + step) % len(self)])) in self.held or self.open(index):
                return index
        raise PuffNetError("None of the images can be read any more.")

    def nth(self, number: int, seed: int) -> Image.Image:
        return cast(Image.Image, self.open(self._readable(number, seed)))

    def levels(self, number: int, seed: int) -> Tensor:
        """`nth` as 1CHW bytes."""
        index = self._readable(number, seed)
        return self.held[index] if index in self.held else to_levels(cast(Image.Image, self.open(index)))


def hold(folders: Sequence[Pictures], device: torch.device) -> bool:
    """Keep every picture decoded on a GPU, if by a sample they fit."""
    sizes = (mean(pictures.levels(i, 0).nbytes for i in range(SAMPLED)) * len(pictures) for pictures in folders)
    if sum(sizes) > HELD_SHARE * torch.cuda.mem_get_info(device)[0]:
        return False

    def keep(pictures: Pictures, index: int) -> None:
        if image := pictures.open(index):
            pictures.held[index] = to_levels(image).to(device)

    with ThreadPoolExecutor(4) as threads:
        for pictures in folders:
            list(threads.map(partial(keep, pictures), range(len(pictures))))
    return True


def opaque(image: Image.Image) -> Tensor:
    return hide(*split_alpha(to_tensor(image)))


@dataclass(frozen=True)
class Cut:
    """How to cut a square sample."""

    side: int
    shown_at: tuple[int, int]  # the range of the picture's short side, at the scale of the sample
    bold: bool = False  # favour what people pick as styles: the busier of two crops, with its contrast raised
    vivid: bool = False  # half of the bold crops also get stronger colours, and half of those other hues
    mocked: float = 0  # the share of the bold crops that are redone as prints, drawings and mosaics

    def _crop(self, levels: Tensor, chance: random.Random) -> Tensor:
        short = math.exp(chance.uniform(*map(math.log, self.shown_at)))
        window = math.ceil(min(levels.shape[2:]) * min(self.side / short, 1))
        top, left = (chance.randint(0, length - window) for length in levels.shape[2:])
        crop = hide(*split_alpha(levels[..., top : top + window, left : left + window] / 255))
        crop = F.interpolate(crop, (self.side, self.side), mode="bicubic", antialias=True)
        return crop.flip(3) if chance.random() < 0.5 else crop

    def _emboldened(self, crops: Tensor, chances: list[random.Random]) -> Tensor:
        """From pairs of crops."""
        busy = (crops[..., 4:, 4:] - crops[..., :-4, :-4]).abs().mean((1, 2, 3), keepdim=True)
        crops = torch.where(busy[::2] >= busy[1::2], crops[::2], crops[1::2])
        draws = torch.tensor([[chance.random() for _ in range(7)] for chance in chances], device=crops.device)
        contrast, colour, vivid, shuffled = draws.T[:4, :, None, None, None]
        crops = crops.lerp(crops.mean((1, 2, 3), keepdim=True), -0.4 * contrast)
        if self.vivid:
            crops = crops.lerp(crops.mean(1, keepdim=True), -colour * (vivid < 0.5))
            others = crops.take_along_dim(draws[:, 4:, None, None].argsort(1), 1)
            crops = torch.where((vivid < 0.5) & (shuffled < 0.5), others, crops)
        return crops.clamp_(0, 1)

    def many(self, pictures: Pictures, first: int, number: int, seed: int) -> Tensor:
        chances, tries = [random.Random(f"{seed} {first + i}") for i in range(number)], 1 + self.bold
        levels = (pictures.levels(first * tries + i, seed) for i in range(number * tries))
        crops = torch.cat([self._crop(picture, chances[i // tries]) for i, picture in enumerate(levels)]).clamp_(0, 1)
        if self.bold:
            crops = self._emboldened(crops, chances)
        if mocked := int(number * self.mocked):
            crops[:mocked] = mock(crops[:mocked], chances[0].getrandbits(32))
        return crops


@dataclass(frozen=True)
class Block:
    photos: Tensor
    paintings: Tensor
    skipped: dict[str, str]


@dataclass(frozen=True)
class Blocks(Dataset[Block]):
    photos: Pictures
    paintings: Pictures
    cuts: tuple[Cut, Cut | None]
    size: int
    seed: int

    def __getitem__(self, index: int) -> Block:
        photos = self.cuts[0].many(self.photos, index * self.size, self.size, self.seed)
        cut = self.cuts[1]
        paintings = cut.many(self.paintings, index * self.size, self.size, self.seed + 1) if cut else photos[:0]
        return Block(photos, paintings, self.photos.skipped | self.paintings.skipped)

    def stream(self, first: int, stride: int, workers: int) -> Iterator[Block]:
        numbers = count(first, stride)
        if not workers:
            return map(self.__getitem__, numbers)
        # Spawned on every system: a forked worker can deadlock on its parent's thread pools.
        loader = DataLoader(
            self,
            None,
            sampler=numbers,
            num_workers=workers,
            multiprocessing_context="spawn",
            worker_init_fn=_ignore_ctrl_c,
        )
        handler = signal.getsignal(signal.SIGINT)
        _ignore_ctrl_c()  # which workers inherit, where the system allows, while they are still importing
        try:
            return iter(loader)
        finally:
            signal.signal(signal.SIGINT, handler)


def _ignore_ctrl_c(_worker: int = 0) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the trainer saves first, then stops its workers
