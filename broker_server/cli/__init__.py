"""The `broker-server` command."""

from edge_sdk.cli.console import program

_COMMANDS = {
    "run": "run",
    "dashboard": "dashboard",
    "enroll": "devices",
    "devices": "devices",
    "revoke": "devices",
    "classes": "classes",
    "describe": "catalogue",
    "import-details": "catalogue",
    "retire": "catalogue",
    "rename-class": "classes",
    "remove-class": "classes",
    "lessons": "lessons",
    "suspend": "lessons",
    "resume": "lessons",
    "withdraw": "lessons",
    "history": "history",
    "configure": "catalogue",
    "pack": "packs",
    "unpack": "packs",
    "rollout": "rollout",
    "rounds": "rounds",
    "backup": "backup",
    "move-database": "backup",
    "mosquitto": "mosquitto",
}

main = program(
    __name__,
    _COMMANDS,
    help="""Merge what devices learn, and publish it to the fleet.

    Every command but `move-database` works while the server runs.

    \b
    Example:
      broker-server run
      broker-server enroll till-1
    """,
)
