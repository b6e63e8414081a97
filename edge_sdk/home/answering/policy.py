"""What a home adds to the classifier's answer: its cuts, and what its catalogue says."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from edge_sdk.base.arrays import Floats
from edge_sdk.home.settings import cuts_in_force
from edge_sdk.recognition.classifier import Classifier
from edge_sdk.recognition.cuts import Cuts
from edge_sdk.results import Prediction
from edge_sdk.store import Store
from edge_sdk.store.catalogue import Entries


class Question(NamedTuple):
    """The checked arguments of a prediction."""

    labels: Collection[str] | None = None
    threshold: float | None = None
    min_probability: float | None = None
    explain: bool = False


@dataclass(frozen=True)
class Policy:
    cuts: Cuts
    entries: Entries
    has_inbox: bool

    @classmethod
    def read(cls, store: Store, last: "Policy | None") -> "Policy":
        entries = store.catalogue.read(last.entries if last else None)
        return cls(cuts_in_force(store), entries, store.settings.get().inbox)

    def answer(self, classifier: Classifier, vector: Floats, question: Question) -> Prediction:
        cuts = self.cuts.unless(question.threshold, question.min_probability)
        said = classifier.predict(
            vector, labels=question.labels, cuts=cuts, explain=question.explain
        )
        if not self.entries:
            return said
        candidates = tuple(replace(one, **self.about(one.label)) for one in said.candidates)
        return replace(said, candidates=candidates, **self.about(said.label))

    def about(self, label: str | None) -> dict[str, Any]:
        """The `details` and `retired` of a result that names this class."""
        return vars(entry) if label and (entry := self.entries.get(label)) else {}
