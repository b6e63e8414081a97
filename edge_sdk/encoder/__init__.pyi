# What the server and the exporter may use of this package. Names load at their first use.

from .background import measure_background as measure_background
from .default.catalogue import (
    DEFAULT_SIZE as DEFAULT_SIZE,
    PATCHES_SIZE as PATCHES_SIZE,
    PRECISIONS as PRECISIONS,
    SIZES as SIZES,
)
from .default.dinov2 import PATCH_SIDE as PATCH_SIDE, Checkpoint as Checkpoint
from .default.graph import (
    NORMED as NORMED,
    PATCH_BLOCKS as PATCH_BLOCKS,
    write_graph as write_graph,
)
from .default.making import (
    REPOSITORY as REPOSITORY,
    REVISION as REVISION,
    fetch_default as fetch_default,
)
from .default.writing import (
    INPUT as INPUT,
    IR_VERSION as IR_VERSION,
    OPSET as OPSET,
    OUTPUT as OUTPUT,
)
from .int8 import quantise as quantise
from .metadata import (
    MAX_MAGNITUDE as MAX_MAGNITUDE,
    EncoderInfo as EncoderInfo,
    Precision as Precision,
    Target as Target,
    probe_of_patches as probe_of_patches,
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
