"""Held lessons: sharing them, dropping them, and saying that an image stands in one."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from edge_sdk.errors import InputError, Notice
from edge_sdk.home import suspending
from edge_sdk.home.ledger import Ledger
from edge_sdk.protocol.items.contribution import lesson_of, read_lesson_id
from edge_sdk.protocol.items.edits import Configuration
from edge_sdk.results import LessonInfo
from edge_sdk.store import Store
from edge_sdk.store.lessons import Call

_UNSUSPEND = "`broker-server resume` puts it back. Or else forget it, and teach it afresh."


def share(store: Store, ids: Iterable[str] | None) -> list[LessonInfo]:
    """Queue these held lessons, or all. Frames go along with any class that their boxes taught."""
    lessons = store.lessons
    with store.writing():
        listed = {bytes.fromhex(one.id): one for one in lessons.listing()}
        held = {id_ for id_, one in listed.items() if one.state == "held"}
        chosen = held if ids is None else {_own(store, text) for text in ids}
        stamps = {lessons.signature(id_).stamp for id_ in chosen}
        frames = (id_ for id_ in held if listed[id_].label is None)
        chosen |= {id_ for id_ in frames if lessons.signature(id_).stamp in stamps}
        shared = [id_ for id_ in listed if id_ in chosen and _release(store, id_)]
        store.state.touch()
    return [replace(listed[id_], state="unsent") for id_ in shared]


def forget(ledger: Ledger, text: str) -> int:
    """Count its examples, or its frames."""
    store = ledger.store
    with store.writing():
        lesson = _own(store, text)
        examples, frames = store.lessons.examples(lesson), store.lessons.frames(lesson)
        ledger.forget(examples)
        ledger.forget_frames(frames)
    return len(examples) + len(frames)


def standstills(store: Store, batches: Collection[bytes], call: Call) -> list[Notice]:
    """Why images that have just been taught, and stand in these batches, do not reach the fleet."""
    notices = []
    for batch in sorted(batches):
        id_ = lesson_of(batch).hex()
        if store.lessons.is_suspended(batch):
            cause = f"Some of this is in lesson {id_}, which is suspended, so it does not count."
            notices.append(Notice("suspended", cause, _UNSUSPEND, lesson=id_))
        elif store.lessons.is_held(batch) and not call.hold:
            cause = f"Some of this is in lesson {id_}, which is held on this device."
            notices.append(Notice("held", cause, "`share` sends it.", lesson=id_))
    return notices


def why_it_stays(store: Store, batch: bytes, call: Call) -> str | None:
    """Why this call may not change a picture of that batch, which nobody could undo."""
    lessons = store.lessons
    if lessons.is_held(batch):
        return None
    if call.hold:
        kind = "is held"
    elif lessons.is_stored(batch) and not lessons.is_suspended(batch) and _needs_approval(store):
        kind = "needs approval"
    else:
        return None
    lesson = lesson_of(batch).hex()
    return f"in lesson {lesson}, and one that {kind} changes no other. Forget it there first."


def _needs_approval(store: Store) -> bool:
    name = store.state.get().name
    return bool(name and Configuration.among(store.edits.of_kind(Configuration)).must_approve(name))


def _release(store: Store, lesson: bytes) -> bool:
    """False if it was not held. One that an earlier fleet suspended counts again."""
    for batch in store.lessons.suspended(lesson):
        if suspending.is_by_operator(store, batch):
            raise InputError(f"Lesson {lesson.hex()} is suspended. {_UNSUSPEND}")
        store.lessons.set_suspended(batch, False)
    if was_held := store.lessons.is_held(lesson):
        store.lessons.set_held(lesson, False)
    return was_held


def _own(store: Store, text: str) -> bytes:
    lesson = lesson_of(read_lesson_id(text))
    if not (store.lessons.examples(lesson) or store.lessons.frames(lesson)):
        cause = f"This device was taught no lesson {lesson.hex()}."
        raise InputError(Notice("no-lesson", cause, "`edge-sdk lessons` lists its own."))
    return lesson
