"""Watch a camera, a video file or a stream, and learn from it. Needs the extra `camera`."""

from edge_sdk.camera.camera import Camera
from edge_sdk.camera.resting import Verdict
from edge_sdk.camera.sources import CameraError
from edge_sdk.camera.watching import Change, Count

__all__ = ["Camera", "CameraError", "Change", "Count", "Verdict"]
