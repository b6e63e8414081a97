"""The `edge-sdk` command."""

from edge_sdk.cli.console import program

_COMMANDS = {
    "learn": "learn",
    "predict": "predict",
    "embed": "predict",
    "find": "find",
    "inspect": "inspect",
    "watch": "watch",
    "evaluate": "evaluate",
    "classes": "classes",
    "examples": "classes",
    "references": "inspect",
    "calibrate": "inspect",
    "forget": "classes",
    "join": "fleet",
    "leave": "fleet",
    "sync": "fleet",
    "pack": "packs",
    "unpack": "packs",
    "status": "home",
    "configure": "home",
    "switch-encoder": "home",
    "fetch-encoder": "fetch_encoder",
    "doctor": "doctor",
    "bench": "bench",
}

main = program(
    __name__,
    _COMMANDS,
    help="""Learn classes from a few images, and share them with a fleet.

    \b
    Example:
      edge-sdk learn --class cat images/
      edge-sdk predict photo.jpg
    """,
)
