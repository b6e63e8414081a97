"""`exporter federate`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge_sdk.cli.console import (
    EXISTING_FOLDER,
    JsonFlag,
    UsageError,
    command,
    counted,
    note,
    progress_bars,
    say,
    say_json,
    stop_signal,
)
from edge_sdk.cli.options import CheckedHome
from edge_sdk.protocol import BUILT_IN, MAX_ARCHITECTURES, Task, Update
from exporter.cli.options import DeviceOption
from exporter.extra import require_exporter

_MOST_GIVEN = MAX_ARCHITECTURES - len(BUILT_IN)


@command()
def federate(
    data: Annotated[Path | None, Argument(click_type=EXISTING_FOLDER)] = None,
    *,
    home: CheckedHome,
    backbones: Annotated[
        list[str] | None,
        Option(
            "--backbone",
            metavar="NAME",
            help="Also let the server ask for this one: anything that build takes. Repeatable.",
        ),
    ] = None,
    device: DeviceOption = "auto",
    threads: Annotated[int | None, Option(min=1, metavar="N", help="Threads for torch.")] = None,
    follow: Annotated[bool, Option("--follow", help="Stay for further runs.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Take part in the fleet's training, until the run ends.

    This trains on the pictures that the device has kept or, with DATA, on a folder whose
    subfolders are classes. Weights, labels and counts go to the server, and images do not.
    An app may go on using the home. The run is started with `broker-server rounds start`.

    \b
    Examples:
      exporter federate --home line-3/
      exporter federate photos/ --home gateway/ --backbone timm:resnet34 --threads 2
    """
    given = tuple(backbones or ())
    if len(given) > _MOST_GIVEN:
        raise UsageError(f"Give --backbone at most {_MOST_GIVEN} times.")
    require_exporter()
    from edge_sdk import Device
    from edge_sdk.store import Home, Store
    from edge_sdk.sync import TrainingFiles
    from exporter.federation.material import in_folder, kept_in

    def report(task: Task, update: Update) -> None:
        if as_json:
            figures = {name: getattr(update, name) for name in ("examples", "loss", "accuracy")}
            say_json({"round": task.round, **figures, "bytes": update.file.size})
        else:
            say(
                f"Round {task.round:,}: loss {update.loss:.3f} and {update.accuracy:.1%} right on "
                f"{counted(update.examples, 'image')}; sending {update.file.size / 1e6:.2f} MB."
            )

    folder = Home.create(home)
    with (
        Device.open(folder.path) as member,
        closing(Store.open(folder.database)) as store,
        progress_bars() as progress,
    ):
        member.start_sync()  # It stands by for as long as an app holds the connection.
        material = in_folder(data) if data else kept_in(store)
        import torch

        from exporter.federation.participant import Participant
        from exporter.hardware import pick_device

        torch.set_num_threads(threads or torch.get_num_threads())
        participant = Participant(
            TrainingFiles(folder),
            material,
            given=given,
            device=pick_device(device),
            progress=progress,
        )
        offer = participant.offer()
        note(
            f"Offering {counted(offer.examples, 'image')} of {counted(len(offer.labels), 'class')}"
            ", and waiting for a round. Ctrl-C leaves."
        )
        last = participant.take_part(stop_signal(), follow=follow, on_update=report)
    if last.over:
        note(f"The run is {last.state}, after {counted(last.rounds_done, 'round')}.")
