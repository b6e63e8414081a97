"""What `Device` does to keep its classes in order. It loads at the first such call."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from edge_sdk.base.checks import wrong
from edge_sdk.base.labels import clean_label
from edge_sdk.device.parts import Parts
from edge_sdk.device.readiness import Readiness
from edge_sdk.errors import InputError, Notice
from edge_sdk.home import editing, holding
from edge_sdk.protocol.items.details import Amendment
from edge_sdk.recognition.spelling import spelling_warnings
from edge_sdk.results import Learned, LessonInfo


class Keeper:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._ledger = parts.ledger
        self._store = parts.ledger.store

    def picture(self, example_id: str) -> bytes | None:
        with self._store.reading():
            return self._store.examples.picture(self._example(example_id))

    def forget_examples(self, example_ids: Collection[str]) -> None:
        with self._changing():
            self._ledger.forget(list(map(self._example, example_ids)))
        Readiness(self._parts).try_to_resketch()

    def move_examples(self, ids: Collection[str], label: str, variant: str | None) -> Learned:
        label, look = clean_label(label), "" if variant is None else clean_label(variant, "variant")
        with self._changing():
            warnings = spelling_warnings(label, editing.labels(self._store))
            examples = list(dict.fromkeys(map(self._example, ids)))
            if any(map(self._store.goods.get, examples)):
                cause = "Good pictures were moved, and no longer count for inspection."
                warnings += (Notice("moved-good", cause, "Teach them as good ones again."),)
            moved = editing.move(self._ledger, examples, label, look)
        Readiness(self._parts).try_to_resketch()
        return Learned(label, tuple(map(bytes.hex, moved)), (), warnings)

    def forget_class(self, label: str) -> int:
        with self._changing():
            if not (examples := self._store.examples.of_class(label)):
                others = (
                    "forget it on them, or use `broker-server remove-class`"
                    if self._is_joined()
                    else "use `edge-sdk remove-class`"
                )
                raise InputError(
                    f"This device was taught no class '{label}'. To remove what other devices "
                    f"taught, {others}."
                )
            self._ledger.forget(examples)
        return len(examples)

    def share(self, lessons: Iterable[str] | None) -> list[LessonInfo]:
        if not (lessons is None or isinstance(lessons, Iterable)):
            raise wrong("lessons", "a list of lessons' ids", lessons)
        with self._changing():
            return holding.share(self._store, [lessons] if isinstance(lessons, str) else lessons)

    def forget_lesson(self, lesson: str) -> int:
        with self._changing():
            count = holding.forget(self._ledger, lesson)
        Readiness(self._parts).try_to_resketch()
        return count

    def describe(self, amendments: Collection[Amendment], command: str) -> list[Amendment]:
        with self._alone(command):
            return editing.describe(self._store, amendments)

    def rename_class(self, label: str, to: str) -> None:
        with self._alone("rename-class"):
            editing.rename(self._ledger, label, to)

    def remove_class(self, label: str) -> int:
        with self._alone("remove-class"):
            return editing.remove(self._ledger, label)

    def require_alone(self, command: str) -> None:
        """`command` is the operator's that does the same for a fleet."""
        if self._is_joined():
            cause = "This device is in a fleet, whose classes only its operator changes."
            raise InputError(Notice("in-fleet", cause, f"Use `broker-server {command}`."))

    @contextmanager
    def _alone(self, command: str) -> Iterator[None]:
        with self._changing():
            self.require_alone(command)
            yield

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._parts.snapshots.changing(), self._store.writing():
            yield
        self._parts.sync_service.wake()

    def _is_joined(self) -> bool:
        return self._parts.encoders.home.membership.exists()

    def _example(self, example_id: str) -> bytes:
        if self._store.examples.batch_of(id_ := id_of(example_id)) is None:
            cause = f"This device has no example {example_id!r}."
            raise InputError(Notice("no-example", cause, "`edge-sdk examples` lists them."))
        return id_


def id_of(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except (TypeError, ValueError):
        return b""
