"""Folders as they are, cut into crops. Every crop follows from the seed and its number alone, so a run can resume."""

import math
import random
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..puffnet.errors import PuffNetError
from ..puffnet.files import files_in
from ..puffnet.images import IMAGE_SUFFIXES, open_image, to_pil, to_srgb, to_tensor
from ..puffnet.inputs import hide, split_alpha

SHORT_SIDE = 768  # no recipe looks closer than this
CHECKED_UP_FRONT = 64  # a folder of no more files than this is read through before training starts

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

    def nth(self, number: int, seed: int) -> Image.Image:
        """Each epoch goes through all of the pictures in a new order. The next good one stands in for a bad one."""
        epoch, place = divmod(number, len(self))
        order = _order(len(self), seed, epoch)
        for step in range(len(self)):
            if image := self.open(order[(place + step) % len(self)]):
                return image
        raise PuffNetError("None of the images can be read any more.")


def opaque(image: Image.Image) -> Tensor:
    return hide(*split_alpha(to_tensor(image)))


@dataclass(frozen=True)
class Cut:
    """How to cut a square sample."""

    side: int
    shown_at: tuple[int, int]  # the range of the picture's short side, at the scale of the sample
    bold: bool = False  # favour what people pick as styles: the busier of two crops, with its contrast raised
    vivid: bool = False  # half of the bold crops also get stronger colours, and half of those other hues

    def __call__(self, image: Image.Image, chance: random.Random) -> Tensor:
        short = math.exp(chance.uniform(*map(math.log, self.shown_at)))
        window = min(image.size) * min(self.side / short, 1)
        left, top = (chance.uniform(0, length - window) for length in image.size)
        box = (left, top, min(left + window, image.width), min(top + window, image.height))
        crop = opaque(image.resize((self.side, self.side), Image.Resampling.BICUBIC, box))
        return crop.flip(3) if chance.random() < 0.5 else crop

    def many(self, pictures: Pictures, first: int, number: int, seed: int) -> Tensor:
        def one(i: int) -> Tensor:
            chance = random.Random(f"{seed} {i}")
            if not self.bold:
                return self(pictures.nth(i, seed), chance)
            crops = (self(pictures.nth(2 * i + j, seed), chance) for j in range(2))
            crop = max(crops, key=lambda crop: float((crop[..., 4:, 4:] - crop[..., :-4, :-4]).abs().mean()))
            crop = crop.lerp(crop.mean(), -chance.uniform(0, 0.4))
            if self.vivid and chance.random() < 0.5:
                crop = crop.lerp(crop.mean(1, keepdim=True), -chance.uniform(0, 1))
                crop = crop[:, chance.sample(range(3), 3)] if chance.random() < 0.5 else crop
            return crop.clamp_(0, 1)

        return torch.cat([one(i) for i in range(first, first + number)])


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
