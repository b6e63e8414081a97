# What the server and the exporter may use of this package. Names load at their first use.

from .training_files import Outcome as Outcome, TrainingFiles as TrainingFiles
