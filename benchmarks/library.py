"""Through Python: against a peer, stage by stage, and each control."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

import puffnet

from .measure import Size, added_memory, header, label, ms, pictures, row, seconds, side_by_side


def _load(args: Namespace) -> puffnet.PuffNet:
    return puffnet.load(args.model, args.device, args.precision)


def peer(args: Namespace) -> None:
    model = _load(args)
    rivals = {"ours": model.stylize, "peer": resolve_name(args.peer)}

    def batch(size: Size, round_: int) -> list[Tensor]:
        return [image.repeat(args.batch, 1, 1, 1) for image in pictures(size, round_, model.device)]

    header("Size", "Ours", "Peer", "Ratio", "Our memory", "Peer's memory")
    for size in args.sizes:
        times = side_by_side(rivals, partial(batch, size), args.rounds)
        memory = (added_memory(partial(work, *batch(size, 0)), model) for work in rivals.values())
        row(label(size), *map(ms, times.values()), f"{times['peer'] / times['ours']:.1f}x", *memory)


def stages(args: Namespace) -> None:
    model = _load(args)
    work: dict[str, Callable[..., object]] = {
        "Content": lambda photo, *_: model.extract_content(photo),
        "Style": lambda _, painting, *__: model.extract_style(painting),
        "Fuse": lambda *given: model.fuse(*given[2:4]),
        "Decode": lambda *given: model.decode(given[4]),
        "All": lambda *given: model.stylize(*given[:2]),
    }

    def inputs(size: Size, round_: int) -> tuple[object, ...]:
        photo, painting = pictures(size, round_, model.device)
        content, style = model.extract_content(photo), model.extract_style(painting)
        return photo, painting, content, style, model.fuse(content, style)

    header("Size", *work, "Memory", "GFLOP", "GFLOP/s")
    for size in args.sizes:
        times = side_by_side(work, partial(inputs, size), args.rounds)
        whole = partial(model.stylize, *pictures(size, 0, model.device))
        model.network.replays.clear()  # a replay would go uncounted
        with FlopCounterMode(display=False) as counter:
            whole()
        giga = counter.get_total_flops() / 1e9
        row(
            label(size),
            *map(ms, times.values()),
            added_memory(whole, model),
            f"{giga:.1f}",
            f"{giga / times['All']:.0f}",
        )


def frames(args: Namespace) -> None:
    """A batch in one style."""
    model = _load(args)

    def inputs(size: Size, round_: int) -> tuple[Tensor, Tensor]:
        photos = [pictures(size, round_ + i, model.device)[0] for i in range(args.batch)]
        return torch.cat(photos), pictures(size, round_, model.device)[1]

    work: dict[str, Callable[..., object]] = {
        "video off": model.stylize,
        "video on": partial(model.stylize, video=True),
    }
    header("Frames a second", *work)
    for size in args.sizes:
        times = side_by_side(work, partial(inputs, size), args.rounds)
        row(label(size), *(f"{args.batch / took:.1f}" for took in times.values()))


def first(args: Namespace) -> None:
    """The first picture after a load, and the first at each later size."""
    header("Size", "First picture", "The next")
    model = _load(args)
    for size in args.sizes:
        row(label(size), *(ms(seconds(partial(model.stylize, *pictures(size, i, model.device)))) for i in range(2)))


def controls(args: Namespace) -> None:
    model, ramp = _load(args), torch.linspace(0, 1, 64)[None]
    paint, extract = model.stylize, model.extract_style
    # Each with the number of styles or frames that it uses.
    cases: dict[str, tuple[int, Callable[[Tensor, Tensor], object]]] = {
        "plain": (1, paint),
        "strength 0.5": (1, partial(paint, strength=0.5)),
        "strength 2": (1, partial(paint, strength=2)),
        "stroke size 0.25": (1, partial(paint, stroke_size=0.25)),
        "stroke size 1.3": (1, partial(paint, stroke_size=1.3)),
        "stroke size 1.5": (1, partial(paint, stroke_size=1.5)),
        "stroke size 4": (1, partial(paint, stroke_size=4)),
        "seed": (1, partial(paint, seed=1)),
        "colour": (1, lambda c, s: paint(c, extract(s).with_colour(0.7, s))),
        "alpha": (1, lambda c, s: paint(torch.cat((c, c[:, :1]), 1), s)),
        "style mask": (1, lambda c, s: paint(c, extract(s, ramp))),
        "blend of 2": (2, lambda c, s: paint(c, puffnet.blend([extract(s), extract(c)]))),
        "2 regions": (2, lambda c, s: paint(c, puffnet.regions([extract(s).within(ramp), extract(c)]))),
        "video, 3 frames": (3, lambda c, s: paint(c.expand(3, -1, -1, -1), s, video=True)),
    }
    work = {name: case[1] for name, case in cases.items()}
    found = [side_by_side(work, partial(pictures, size, device=model.device), args.rounds) for size in args.sizes]
    header("Plain runs, for each style or frame", *map(label, args.sizes))
    for name, (count, _) in cases.items():
        row(name, *(f"{times[name] / count / times['plain']:.2f}" for times in found))


def flicker(args: Namespace) -> None:
    """The mean difference between aligned frames, on a pan of 3 pixels a frame with noise of 2/255."""
    model, count = _load(args), 16
    rivals: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "video on": partial(model.stylize, video=True),
        "video off": model.stylize,
    }
    if args.peer:
        rivals["peer"] = lambda clip, style: torch.cat(
            [resolve_name(args.peer)(f, style) for f in clip.split(1)]
        ).clamp(0, 1)
    header("Levels of 255", *rivals, "Sharpness, on / off")
    for round_ in range(3):
        height, width = args.sizes[0]
        scene = pictures((height, width + 3 * count), round_, model.device)[0]
        clip = torch.cat([scene[..., 3 * i : 3 * i + width] for i in range(count)])
        clip = (clip + torch.randn_like(clip) * 2 / 255).clamp(0, 1)
        results = [work(clip, pictures((height, width), round_, model.device)[1]) for work in rivals.values()]
        gaps = ((frames[1:, ..., :-3] - frames[:-1, ..., 3:]).abs().mean() * 255 for frames in results)
        on, off = (frames[-4:].diff(dim=3).std() for frames in results[:2])
        row(f"clip {round_ + 1}", *(f"{gap:.2f}" for gap in gaps), f"{on / off:.2f}")
