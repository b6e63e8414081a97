"""The fleet's figures for Prometheus. Every worker reports the same ones."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from broker_server.dashboard.fleet import Fleet
from broker_server.dashboard.roster import STATES
from edge_sdk import EdgeError
from edge_sdk.protocol import OUTCOMES

_PREFIX = "edge_fewshot"


class FleetGauges(Collector):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """While the database is away, its gauges are absent rather than stale."""
        try:
            gauges = list(self._read())
        except (EdgeError, OSError):
            gauges = []
        yield _gauge("database_up", "1 while the fleet's state can be read.", bool(gauges))
        yield from gauges

    def _read(self) -> Iterator[GaugeMetricFamily]:
        at = self._fleet.moment()
        catalogue, roster = self._fleet.catalogue(at), self._fleet.roster(at)
        yield _gauge("classes", "Classes in the active space.", len(catalogue.classes))
        yield _gauge("examples", "Examples in the active space.", catalogue.examples)
        devices = GaugeMetricFamily(f"{_PREFIX}_devices", "Devices.", labels=["state"])
        for state in STATES:
            devices.add_metric([state], roster.states[state])
        yield devices
        yield _gauge("device_warnings", "Devices with a warning.", roster.warnings)
        reports = [one.drift for one in roster.members.values() if one.contact.drift]
        drifting = sum(bool(one.labels) for one in reports)
        yield _gauge("drifting_devices", "Devices whose scores have fallen.", drifting)
        meaning = "Answers since their last reset, of the devices that share their counts."
        answers = GaugeMetricFamily(f"{_PREFIX}_answers", meaning, labels=["outcome"])
        for outcome in OUTCOMES:
            answers.add_metric([outcome], sum(one.answers.get(outcome, 0) for one in reports))
        yield answers
        waiting = self._fleet.waiting_lessons()
        yield _gauge("waiting_lessons", "Lessons that wait for approval.", waiting)
        if at.plan and at.plan.staged:
            ready = roster.caught_up(at.plan)
            yield _gauge("rollout_ready_devices", "Devices prepared for the staged space.", ready)
        if run := self._fleet.run_if_readable():
            yield _gauge("training_rounds_done", "Of the last training run.", run.rounds_done)


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"{_PREFIX}_{name}", meaning, float(value))
