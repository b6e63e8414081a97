"""What Home Assistant would be sent, and the states that it should make of that.

Run as a module, it prints the messages for .ci/home-assistant, which gives them to a real one.
"""

import json
from datetime import datetime, timezone

from jinja2.sandbox import ImmutableSandboxedEnvironment

from edge_sdk.camera import Change, Count, Verdict
from edge_sdk.camera.events import Event
from edge_sdk.camera.messages import Destination

HOSTILE = "'}} {{ 7*7 }} \\ 猫🐈"
WHEN = {"position_s": 1.0, "reported_at": datetime(2026, 3, 1, tzinfo=timezone.utc)}


def stories():
    """Pairs of a topic and a payload."""
    reports = {
        "zones": [
            Change(HOSTILE, 0.9, (), **WHEN, zone="left", details={"price": "1.95"}),
            Change(None, 0.9, (), **WHEN, zone="right", reason="unsure"),
        ],
        "counts": [Count((), {"nut": 4}, **WHEN), Count((), {HOSTILE: 2, "bolt": 1}, **WHEN)],
        "verdicts": [Verdict("gasket", "fail", 0.4, 0.2, **WHEN)],
    }
    return {
        name: [
            message[:2]
            for report in some
            for message in Destination.parse(f"mqtt://hub/{name}?discovery=1").messages(
                Event(report, "till", "door")
            )
        ]
        for name, some in reports.items()
    }


def states_after(messages):
    """By the entities' names."""
    latest, jinja = dict(messages), ImmutableSandboxedEnvironment()
    configs = [json.loads(latest[topic]) for topic in latest if topic.startswith("homeassistant/")]
    return {
        config["name"]: jinja.from_string(config["value_template"]).render(
            value_json=json.loads(latest[config["state_topic"]])
        )
        for config in configs
    }


if __name__ == "__main__":
    told = [
        {
            "messages": [(topic, body.decode()) for topic, body in story],
            "states": states_after(story),
        }
        for story in stories().values()
    ]
    print(json.dumps(told))
