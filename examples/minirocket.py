"""Explain aeon's MiniRocket, which has no gradients, on raw values against recordings of standing still."""

import torch
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.datasets import load_basic_motions
from sklearn.linear_model import LogisticRegression
from ts_files import WATCH_SIGNALS

from captum_cgs import CGSMaskAttribution
from captum_cgs.baselines import Background

(train, train_labels), (test, test_labels) = (load_basic_motions(split) for split in ("train", "test"))
# The default ridge head gives only 0 or 1, which says nothing of how much a strip adds.
classifier = MiniRocketClassifier(n_kernels=840, estimator=LogisticRegression(), random_state=0).fit(
    train, train_labels
)
print(f"Test accuracy: {classifier.score(test, test_labels):.0%}")

cgs = CGSMaskAttribution(lambda x: classifier.predict_proba(x.numpy()), time_dim=-1)
still = Background(torch.from_numpy(train[train_labels == "standing"]).float(), draws=4)
for why in cgs.explain(test[[10, 20]], still, feature_names=WATCH_SIGNALS, class_names=classifier.classes_):
    print(f"\n{why}")
