# What the server and the exporter may use of this package. Names load at their first use.

from .classifier import Classifier as Classifier
from .fitting import (
    MAX_FIT_CONTRIBUTIONS as MAX_FIT_CONTRIBUTIONS,
    fit_metric as fit_metric,
    group_by_variant as group_by_variant,
)
from .rows import Memory as Memory
