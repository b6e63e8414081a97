"""The window of `watch --show`. It is Tk's, so the headless OpenCV wheel is enough."""

import time
import tkinter as tk
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain

from PIL import Image, ImageOps, ImageTk

from edge_sdk.base.labels import printable
from edge_sdk.camera.feeds import FileFeed, LiveFeed
from edge_sdk.camera.resting import Verdict
from edge_sdk.camera.watching import Change, Count
from edge_sdk.errors import EdgeError
from edge_sdk.images.drawing import (
    Mark,
    colour_of,
    draw_marks,
    flaw_marks,
    marks_of,
    say_counts,
    say_inspection,
)
from edge_sdk.images.loading import Region, picture_of
from edge_sdk.results import Found

_LARGEST = (800, 600)
_CONTROLS_PX = 180
_FRAMES_A_SECOND = 25
_GREEN, _GREY, _RED = "#1a7f37", "#57606a", "#b42318"
_HINT = "Type a class and press Enter to teach what is in view. Esc quits."


class Window:
    """Make it and run it on the main thread. The work that it shows happens on others."""

    def __init__(self, title: str, region: Region | None, zones: Mapping[str, Region]) -> None:
        try:
            self._root = root = tk.Tk()
        except tk.TclError as error:
            raise EdgeError(f"Cannot open a window: {error}.") from error
        self._region = region
        self._zones = zones
        self._in_zones: dict[str, str | None] = {}
        self._objects: list[Mark] = []
        self._flaws: dict[str | None, list[Mark]] = {}
        self._room = (
            min(_LARGEST[0], root.winfo_screenwidth()),
            min(_LARGEST[1], root.winfo_screenheight() - _CONTROLS_PX),
        )
        self._picture: Image.Image | None = None
        self._photo: ImageTk.PhotoImage | None = None
        self._change: Change | Count | Verdict | None = None
        self._asked: str | None = None
        self._open = True

        self._answer = tk.Label(root, font=("TkDefaultFont", 22), fg="white", width=1, pady=6)
        self._view = tk.Label(root, bg="black", borderwidth=0)
        self._entry = tk.Entry(root, font=("TkDefaultFont", 14))
        self._status = tk.Label(root, text=_HINT, anchor="w", justify="left", wraplength=600)
        for part, margin in (
            (self._answer, 0),
            (self._view, 0),
            (self._entry, 6),
            (self._status, 6),
        ):
            part.pack(fill="x", padx=margin, pady=(margin, margin // 2))
        self._entry.focus_set()
        root.title(printable(title))
        root.resizable(width=False, height=False)
        root.protocol("WM_DELETE_WINDOW", self._quit)
        root.bind("<Escape>", self._quit)
        root.bind("<Return>", self._ask)
        root.bind("<KP_Enter>", self._ask)

    def show(self, change: Change | Count | Verdict) -> None:
        """From any thread."""
        self._change = change
        if isinstance(change, Change) and change.zone is not None:
            self._in_zones = {**self._in_zones, change.zone: change.label}
        if isinstance(change, Verdict):
            self._flaws = {**self._flaws, change.zone: flaw_marks(change)}
            if change.zone is not None:
                self._in_zones = {**self._in_zones, change.zone: change.verdict}

    def show_objects(self, found: Found) -> None:
        self._objects = marks_of(found)

    def run(
        self, feed: FileFeed | LiveFeed, watch: Callable[[], None], teach: Callable[[str], str]
    ) -> None:
        """Until the user quits or `watch` returns. `teach` takes a label, and says how it went."""
        with ThreadPoolExecutor(3, "edge-sdk window") as workers:
            try:
                jobs = [workers.submit(watch), workers.submit(self._follow, feed)]
                lesson: Future[str] | None = None
                while self._open and not any(job.done() for job in jobs):
                    if self._asked is not None and lesson is None:
                        lesson = workers.submit(teach, self._asked)
                        self._status["text"] = "Teaching. Turn it slowly."
                    if lesson and lesson.done():
                        self._status["text"] = _outcome(lesson)
                        lesson = self._asked = None
                    self._draw()
            finally:
                feed.close()  # Which ends every job.
        for job in jobs:
            job.result()

    def close(self) -> None:
        self._photo = None
        self._root.destroy()

    def _follow(self, feed: FileFeed | LiveFeed) -> None:
        for frame in feed.frames(_FRAMES_A_SECOND):
            if frame is not None:
                whole = picture_of(frame.bgr[..., ::-1])
                picture = ImageOps.contain(whole, self._room, Image.Resampling.BILINEAR)
                draw_marks(picture, self._marks(), whole.size)
                self._picture = picture

    def _marks(self) -> Iterator[Mark]:
        yield from chain(self._objects, *self._flaws.values())
        for name, zone in self._zones.items():
            label = self._in_zones.get(name)
            yield Mark(zone, f"{name}: {label or 'unknown'}", colour_of(label))
        if self._region:
            yield Mark(self._region, "", "yellow")

    def _draw(self) -> None:
        picture, self._picture = self._picture, None
        if picture is not None:
            photo = ImageTk.PhotoImage(picture, master=self._root)
            self._view["image"] = self._photo = photo
        text, colour = _headline(self._change, self._in_zones)
        if (self._answer["text"], self._answer["bg"]) != (text, colour):
            self._answer.configure(text=text, bg=colour)
        # Not `mainloop`, which would swallow an error or a Ctrl-C that came during a callback.
        self._root.update()
        time.sleep(0.5 / _FRAMES_A_SECOND)

    def _ask(self, _event: object) -> None:
        self._asked = self._entry.get()
        self._entry.selection_range(0, tk.END)  # Enter teaches it again; typing replaces it.

    def _quit(self, _event: object = None) -> None:
        self._open = False


def _headline(
    change: Change | Count | Verdict | None, in_zones: Mapping[str, str | None]
) -> tuple[str, str]:
    if change is None:
        return "looking", _GREY
    if not change.connected:
        return "reconnecting", _RED
    if isinstance(change, Verdict):
        verdicts = set(in_zones.values()) or {change.verdict}
        colour = _RED if "fail" in verdicts else _GREEN if verdicts == {"pass"} else _GREY
        tally = Counter(filter(None, in_zones.values()))
        return say_counts(tally) if tally else printable(say_inspection(change)), colour
    if isinstance(change, Count) or in_zones:
        counts = (
            change.counts if isinstance(change, Count) else Counter(filter(None, in_zones.values()))
        )
        return printable(say_counts(counts)), _GREEN if counts else _GREY
    return (
        (change.reason or "unknown", _GREY)
        if change.label is None
        else (printable(change.label), _GREEN)
    )


def _outcome(lesson: Future[str]) -> str:
    try:
        return printable(lesson.result())
    except EdgeError as error:
        return printable(str(error))
