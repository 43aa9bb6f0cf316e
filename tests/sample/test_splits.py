import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from quantrecal.sample.calibration import Sample
from quantrecal.sample.outcome import Outcome
from quantrecal.sample.row_labels import RowLabels
from quantrecal.sample.splits import Folds

LABELS = st.lists(st.integers(0, 30), min_size=2, max_size=200).filter(lambda v: len(set(v)) > 1)


def each_folds(groups=None, time=None):
    ones = np.ones(len(groups or time))
    sample = Sample.read(Outcome.exactly(ones), None, ones, RowLabels.read(len(ones), groups, time))
    return Folds.draw(sample, np.random.default_rng(0)), Folds.deal(sample)


@given(LABELS.filter(lambda labels: len(set(labels)) < len(labels)))
def test_no_group_is_on_both_sides_of_a_fold(labels):
    groups = np.array(labels)
    for folds in each_folds(groups=labels):
        for fold in range(len(folds)):
            judged, trained = set(groups[folds.labels == fold]), set(groups[folds.training(fold)])
            assert judged
            assert trained
            assert not judged & trained


@given(LABELS)
def test_no_fold_in_time_is_interpolated(labels):
    time = np.array(labels)
    for folds in each_folds(time=labels):
        for fold in range(len(folds)):
            judged, trained = time[folds.labels == fold], time[folds.training(fold)]
            assert trained.max() < judged.min() or judged.max() < trained.min()
