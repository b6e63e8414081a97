"""Where a roll-out stands and what to do next, for the page, `status` and the moves themselves."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from broker_server.admin.obstacles import Obstacle, find_leftovers, find_obstacles
from broker_server.database import Database
from broker_server.home import ServerHome
from broker_server.plan.encoder_files import EncoderFiles, describe_damage
from edge_sdk.protocol import Plan

FORCING = "With `--force`, the fleet moves all the same, and does without what is listed here."
_NAMES_SHOWN = 3
_ROLLBACK = (
    "`broker-server rollout rollback` returns to the previous encoder, with all that it held."
)


@dataclass(frozen=True)
class Verdict:
    """In its advice, commands stand between backticks. No label is ever part of it."""

    headline: str
    obstacles: Sequence[Obstacle] = ()
    advice: Sequence[str] = ()
    damage: Sequence[str] = ()

    @property
    def clear(self) -> bool:
        return not (self.obstacles or self.damage)


def judge(home: ServerHome, database: Database, plan: Plan, files: EncoderFiles) -> Verdict:
    """Of activating the staged space or, if there is none, of what the last move has left."""
    if plan.staged is None:
        return _after_a_move(find_leftovers(home, database, plan, files), plan)
    obstacles = find_obstacles(home, database, plan, files)
    hashes = (copy.file.sha256 for copy in plan.staged.copies)
    damage = [describe_damage(files.path(one)) for one in hashes if not files.is_whole(one)]
    if obstacles:
        call_off = "`broker-server rollout rollback` calls the roll-out off, and loses nothing."
        headline = "Activating now would lose teaching or strand devices."
        return Verdict(headline, obstacles, [*remedies(obstacles), call_off, FORCING], damage)
    if damage:
        return Verdict("The staged encoder cannot be handed out.", damage=damage)
    return Verdict(
        "Activating now would lose nothing that the server knows of.",
        advice=["Switch the fleet with `broker-server rollout activate`."],
    )


def remedies(obstacles: Iterable[Obstacle]) -> list[str]:
    """Each once, after the devices that need it."""
    needing = defaultdict[str, dict[str, None]](dict)
    for one in obstacles:
        needing[one.remedy][one.owner] = None
    return [f"For {_some(list(owners))}: {remedy}" for remedy, owners in needing.items()]


def _after_a_move(leftovers: Sequence[Obstacle], plan: Plan) -> Verdict:
    if not leftovers:
        advice = ["`broker-server rollout stage FILE` begins a roll-out, with another encoder."]
        if plan.previous:
            advice.append(_ROLLBACK)
        return Verdict(
            "Every device works in the active space, so nothing is left to do.", (), advice
        )
    advice = remedies(leftovers)
    if plan.previous:
        advice.append(_ROLLBACK)
    elif plan.forsaken:
        advice.append(
            "To return to the encoder that was left, with all that it held, give its file to "
            "`broker-server rollout stage FILE`."
        )
    return Verdict("Not everything has followed the fleet to its active space.", leftovers, advice)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
