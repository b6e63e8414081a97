# The public names. Each is imported at its first use, so `--help` does not pay for Pillow.

from .device import Device as Device
from .errors import (
    EdgeError as EdgeError,
    EncoderError as EncoderError,
    FormatError as FormatError,
    ImageError as ImageError,
    InputError as InputError,
    Notice as Notice,
    StorageError as StorageError,
    SyncError as SyncError,
)
from .images.loading import from_bgr as from_bgr
from .results import (
    Candidate as Candidate,
    ClassFigures as ClassFigures,
    ClassInfo as ClassInfo,
    Detection as Detection,
    Example as Example,
    Flaw as Flaw,
    Found as Found,
    Inspection as Inspection,
    Learned as Learned,
    LearnedFrames as LearnedFrames,
    LessonInfo as LessonInfo,
    Neighbour as Neighbour,
    Origin as Origin,
    Prediction as Prediction,
    ReferenceInfo as ReferenceInfo,
    Settings as Settings,
    Skipped as Skipped,
    Status as Status,
    TaughtFrame as TaughtFrame,
    Transfer as Transfer,
)
