# What the server and the exporter may use of this package. Names load at their first use.

from .background import measure_background as measure_background
from .default.dinov2 import (
    HEAD_WIDTH as HEAD_WIDTH,
    PATCH_SIDE as PATCH_SIDE,
    fold_weights as fold_weights,
)
from .default.making import (
    DEFAULT_SIZE as DEFAULT_SIZE,
    REPOSITORY as REPOSITORY,
    REVISION as REVISION,
    SIZES as SIZES,
    graph_name as graph_name,
)
from .default.weightless import join_weightless as join_weightless
from .metadata import (
    MAX_MAGNITUDE as MAX_MAGNITUDE,
    EncoderInfo as EncoderInfo,
    Precision as Precision,
    Target as Target,
    read_info as read_info,
)
from .onnx_file import MAX_FILE_BYTES as MAX_FILE_BYTES
from .onnxruntime_api import ort as ort
from .preprocess import (
    MAX_SIZE as MAX_SIZE,
    Centring as Centring,
    Interpolation as Interpolation,
    Preprocessing as Preprocessing,
    prepare as prepare,
    prepare_image as prepare_image,
    probe_picture as probe_picture,
)
from .runtime import Encoder as Encoder
