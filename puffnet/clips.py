"""Reading and writing video files, a frame at a time, with their timing and sound. Needs PyAV."""

from collections import deque
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .errors import PuffNetError
from .files import atomic
from .images import to_pil
from .limits import check_size

# For each container that can be written: the video codec, and the sound codec if the clip's own does not fit.
CODECS = {
    ".mp4": ("libx264", "aac"),
    ".mov": ("libx264", "aac"),
    ".mkv": ("libx264", "aac"),
    ".webm": ("libvpx-vp9", "libopus"),
}
VIDEO_SUFFIXES = {*CODECS, ".avi", ".m4v", ".mpg", ".mpeg", ".ogv", ".wmv"}
_BT709 = 1


def _upright(frame: Any) -> Tensor:
    pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    return torch.from_numpy(pixels.copy())[None].permute(0, 3, 1, 2) / 255


def _sound_writer(source: Any, target: Any, codec: str) -> Callable[[Any], None]:
    """A function that carries one packet of `source` over: as it is, if the container takes it."""
    name = source.codec_context.codec.canonical_name
    if name in target.supported_codecs and not name.startswith("pcm"):  # few players take PCM in an MP4
        copy = target.add_stream_from_template(source)

        def remux(packet: Any) -> None:
            if packet.size:
                packet.stream = copy
                target.mux(packet)

        return remux
    stream = target.add_stream(codec, rate=48000, layout="mono" if source.codec_context.channels == 1 else "stereo")

    def transcode(packet: Any) -> None:
        for frame in [*packet.decode(), *([] if packet.size else [None])]:
            target.mux(stream.encode(frame))

    return transcode


def _transcode(
    av: Any, source: Any, target: Any, suffix: str, paint: Callable[[Iterator[Tensor], int], Iterator[Tensor]]
) -> None:
    if not source.streams.video:
        raise PuffNetError("it has no video")
    video = source.streams.video[0]
    check_size(video.codec_context.height, video.codec_context.width)
    rate = video.average_rate or video.guessed_rate or Fraction(25)
    stream = target.add_stream(CODECS[suffix][0], rate=rate, options={"crf": "18"})
    context = stream.codec_context
    if video.sample_aspect_ratio:
        context.sample_aspect_ratio = video.sample_aspect_ratio
    stream.time_base = context.time_base = video.time_base
    sounds = {
        track.index: _sound_writer(track, target, CODECS[suffix][1])
        for track in source.streams.audio
        if track.codec_context
    }
    times: deque[int | None] = deque()
    waiting: list[Any] = []  # sound cannot be written before the first picture has set the video's size

    def frames() -> Iterator[Tensor]:
        for packet in source.demux():
            if packet.is_corrupt:
                raise PuffNetError("the clip is truncated or damaged")
            if packet.stream.index in sounds:
                waiting.append(packet)
            elif packet.stream.index == video.index:
                for frame in packet.decode():
                    times.append(frame.pts)
                    yield _upright(frame)

    def write_sound() -> None:
        for packet in waiting:
            sounds[packet.stream.index](packet)
        waiting.clear()

    last = None
    for picture in paint(frames(), video.frames):
        if last is None:
            context.height, context.width = picture.shape[2:]
            context.pix_fmt = "yuv444p" if context.height % 2 or context.width % 2 else "yuv420p"
            context.colorspace = context.color_primaries = context.color_trc = _BT709
        frame = av.VideoFrame.from_image(to_pil(picture))
        frame = frame.reformat(context.width, context.height, context.pix_fmt, dst_colorspace="itu709")
        pts = times.popleft()
        if pts is None or (last is not None and pts <= last):  # AVI and raw streams do not time their frames
            pts = 0 if last is None else last + max(round(1 / (rate * video.time_base)), 1)
        frame.pts, frame.time_base, last = pts, video.time_base, pts
        target.mux(stream.encode(frame))
        write_sound()
    if last is None:
        raise PuffNetError("it has no frames")
    target.mux(stream.encode(None))
    write_sound()


def paint_clip(source: Path, target: Path, paint: Callable[[Iterator[Tensor], int], Iterator[Tensor]]) -> None:
    """Write `paint(frames, count)` to `target`. The count is 0 when the file does not say."""
    try:
        import av
    except ImportError:
        raise PuffNetError(f"{source}: video needs the 'video' extra (pip install av).") from None
    suffix = target.suffix.lower()
    if suffix not in CODECS:
        raise PuffNetError(f"{target}: a clip is written as {', '.join(CODECS)}.")
    try:
        # Opened by us, so that FFmpeg never takes a file's name for a URL.
        with (
            source.open("rb") as file,
            av.open(file) as reader,
            atomic(target) as scratch,
            scratch.open("wb") as out,
            av.open(out, "w") as writer,
        ):
            _transcode(av, reader, writer, suffix, paint)
    except (av.FFmpegError, PuffNetError) as error:
        raise PuffNetError(f"{source}: {str(getattr(error, 'strerror', error)).rstrip('.')}.") from error
