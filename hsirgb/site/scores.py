"""Classification scores, all taken from one confusion matrix, and the folds that they are measured on."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

Z_95 = 1.96


def rate(flags: np.ndarray) -> dict[str, Any]:
    """The share that are true, with its interval."""
    hits, total = int(flags.sum()), len(flags)
    return {
        "hits": hits,
        "of": total,
        "rate": round(hits / total, 4) if total else None,
        "interval": wilson_interval(hits, total) if total else None,
    }


def wilson_interval(hits: int, total: int) -> list[float]:
    """The 95% interval of a rate."""
    share, pull = hits / total, Z_95**2 / total
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return [round(float(share + pull / 2 + side * half) / (1 + pull), 4) for side in (-1, 1)]


@dataclass(frozen=True)
class Confusion:
    classes: list[str]  # the true classes
    answers: list[str]  # those, then whatever else was answered
    counts: np.ndarray  # (classes, answers)

    @classmethod
    def of(cls, truth: Any, predicted: Any, weights: np.ndarray | None = None) -> Self:
        classes, rows = np.unique(truth, return_inverse=True)
        said, columns = np.unique(predicted, return_inverse=True)
        answers = classes.tolist() + [answer for answer in said.tolist() if answer not in classes]
        counts = np.zeros((len(classes), len(answers)), np.int64)
        places = np.array([answers.index(answer) for answer in said], int)
        np.add.at(counts, (rows, places[columns]), 1 if weights is None else weights)
        return cls(classes.tolist(), answers, counts)

    def by_class(self) -> dict[str, dict[str, Any]]:
        rows: dict[str, dict[str, Any]] = {}
        for index, name in enumerate(self.classes):
            hits = self.counts[index, index]
            actual = self.counts[index].sum()
            claimed = self.counts[:, index].sum()
            false_alarms = (claimed - hits) / max(self.counts.sum() - actual, 1)
            rates = {
                "precision": hits / max(claimed, 1),
                "sensitivity": hits / actual,
                "specificity": 1 - false_alarms,
                "fnr": 1 - hits / actual,
                "fpr": false_alarms,
                "f1": 2 * hits / (actual + claimed),
            }
            rows[name] = {"count": int(actual)} | {key: round(float(value), 4) for key, value in rates.items()}
            rows[name]["sensitivity_interval"] = wilson_interval(int(hits), int(actual))
        return rows

    def mean(self, measure: str) -> float:
        return round(float(np.mean([row[measure] for row in self.by_class().values()])), 4)


def folds_by_object(labels: np.ndarray, objects: np.ndarray, folds: int) -> np.ndarray:
    """A fold for each row. An object stays in one fold, and each class's objects are dealt evenly over them."""
    _, first_rows, owners = np.unique(objects, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(0).permutation(len(first_rows))
    dealt = shuffled[np.argsort(labels[first_rows][shuffled], kind="stable")]
    return (np.argsort(dealt) % folds)[owners]
