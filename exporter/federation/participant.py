"""Takes tasks from a home's training files and leaves updates there, without the network."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.numpy import save

from edge_sdk import EdgeError, InputError
from edge_sdk.base import Progress, no_progress, write_file
from edge_sdk.encoder import Preprocessing
from edge_sdk.protocol import (
    BUILT_IN,
    MAX_LABEL_BYTES,
    FileRef,
    Offer,
    Standing,
    Task,
    Update,
    labels_fit,
)
from edge_sdk.sync import Outcome, TrainingFiles
from exporter.building.checkpoints import metadata_for
from exporter.errors import ExportError, cause_of
from exporter.federation.material import Classes, Material
from exporter.federation.own_classifier import keep_classifier, restore_classifier
from exporter.federation.tasks import prepare_learner
from exporter.training.data import ImageSet, load_images

_LOOK_EVERY_S = 0.1
_OFFER_EVERY_S = 30.0

logger = logging.getLogger(__name__)


class _CalledOff(Exception):
    """The round is over, or the participant is told to stop."""


class Participant:
    def __init__(
        self,
        files: TrainingFiles,
        material: Material,
        *,
        given: Sequence[str] = (),
        device: str | torch.device = "cpu",
        progress: Progress = no_progress,
    ) -> None:
        """`given` names the backbones that the server may ask for, beside the built-in ones."""
        self._files = files
        self._material = material
        self._given = given
        self._device = device
        self._progress = progress
        self._decoded: tuple[Classes, ImageSet] | None = None

    def offer(self) -> Offer:
        """Raises `InputError` if the images are not enough to train on."""
        classes = self._material()
        if len(classes) < 2:
            raise InputError(
                f"Training needs pictures of two classes, and there are those of {len(classes)}. "
                "Teach the device more while it keeps pictures, or give a folder of classes."
            )
        if not labels_fit(list(classes)):
            raise InputError(f"The labels take more than {MAX_LABEL_BYTES:,} bytes together.")
        architectures = tuple(dict.fromkeys((*BUILT_IN, *self._given)))
        return Offer(architectures, tuple(sorted(classes)), sum(map(len, classes.values())))

    def take_part(
        self,
        stop: threading.Event,
        *,
        follow: bool = False,
        on_update: Callable[[Task, Update], None] = lambda task, update: None,
    ) -> Standing:
        """Work until stopped or, unless `follow`, until a run that was seen going has ended."""
        offer_at, last = -math.inf, Standing()
        torch.optim.SGD([torch.zeros(1)])  # The first imports for seconds; not within a deadline.
        with self._files.taking_part():
            while not stop.is_set():
                if time.monotonic() >= offer_at:
                    self._files.post_offer(self.offer())
                    offer_at = time.monotonic() + _OFFER_EVERY_S
                before, last = last, self._files.standing()
                if last.note and last.note != before.note:
                    logger.warning("%s", last.note)
                if before.state == "running" and last.over and not follow:
                    break
                if done := self.work(stop):
                    on_update(*done)
                stop.wait(_LOOK_EVERY_S)
        return last

    def work(self, stop: threading.Event) -> tuple[Task, Update] | None:
        """Train, if a task and its weights wait. A failure is passed to the server."""
        task_hash, outcome = self._files.standing().task_hash, self._files.outcome()
        if not task_hash:  # The server has heard of any trouble, and may give another chance.
            self._files.forget_trouble()
        body = self._files.task(task_hash)
        if not (task_hash and body) or (outcome and outcome.task_hash == task_hash):
            return None
        task = Task.decode(body)
        weights = self._files.weights_file(task.weights) if task.weights else None
        if weights and not weights.exists():
            return None

        def watching(activity: str, done: int, total: int) -> None:
            if stop.is_set() or self._files.standing().task_hash != task_hash:
                self._progress(activity, total, total)
                raise _CalledOff
            self._progress(activity, done, total)

        try:
            update = self._train(task, task_hash, weights, watching)
        except _CalledOff:
            return None
        except (EdgeError, OSError, RuntimeError, ValueError) as error:  # The last two: torch's.
            trouble = str(error) if isinstance(error, EdgeError) else cause_of(error)
            logger.warning("Cannot train in round %d. %s", task.round, trouble)
            self._files.post_outcome(Outcome(task_hash, trouble=trouble))
            return None
        self._files.post_outcome(Outcome(task_hash, update))
        return task, update

    def _train(
        self, task: Task, task_hash: bytes, weights: Path | None, progress: Progress
    ) -> Update:
        network, learner = prepare_learner(task, weights, given=self._given)
        images = self._images(network.preprocessing, progress)
        if sum(len(images.rows.get(label, ())) > 0 for label in task.labels) < 2:
            raise ExportError("It has readable images of fewer than two of its classes.")
        restore_classifier(learner.classifier, task, self._files.classifier_file)
        effort = learner.to(self._device).fit(images, task.round, progress=progress)
        if not effort.loss < 1e30:
            raise ExportError("The loss is no longer finite. The learning rate may be too high.")
        keep_classifier(learner.classifier, task, self._files.classifier_file)
        content = save(learner.weights(task.recipe.precision), metadata_for(network.options))
        file = FileRef.of(content)
        write_file(self._files.update_file(file), content)
        return Update(task_hash, file, effort.examples, effort.loss, effort.accuracy)

    def _images(self, preprocessing: Preprocessing, progress: Progress) -> ImageSet:
        classes, last = self._material(), self._decoded
        if last and last[0] == classes and last[1].preprocessing == preprocessing:
            return last[1]
        images = load_images(classes, preprocessing, scratch=self._files.folder, progress=progress)
        self._decoded = classes, images
        return images
