"""The `edge-sdk` command."""

from edge_sdk.cli.console import program

_COMMANDS = {
    "learn": "learn",
    "predict": "predict",
    "embed": "predict",
    "find": "find",
    "inspect": "inspect",
    "watch": "watch",
    "serve": "serve",
    "link": "serve",
    "evaluate": "tools.evaluate",
    "review": "tools.review",
    "tune": "tools.tune",
    "classes": "classes",
    "describe": "classes",
    "import-details": "classes",
    "retire": "classes",
    "rename-class": "classes",
    "remove-class": "classes",
    "lessons": "lessons",
    "share": "lessons",
    "examples": "examples",
    "move": "examples",
    "forget": "examples",
    "references": "inspect",
    "calibrate": "inspect",
    "join": "fleet",
    "leave": "fleet",
    "sync": "fleet",
    "pack": "packs",
    "unpack": "packs",
    "status": "home",
    "drift": "tools.drift",
    "configure": "home",
    "switch-encoder": "home",
    "fetch-encoder": "fetch_encoder",
    "doctor": "tools.doctor",
    "bench": "tools.bench",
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
