"""The metrics against plain NumPy."""

import lightning.pytorch as L
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.figure import Figure
from torch.utils.data import DataLoader
from torchmetrics import MetricCollection

from captum_cgs.metrics import MaskAUP, MaskAUR, MaskDiscreteness, MaskEntropy, aup, aur, discreteness, entropy

SHAPE = 5, 3, 7
eighths = arrays(np.int64, SHAPE, elements=st.integers(0, 8)).map(lambda levels: levels / 8)


def by_numpy(masks, truth):
    """Masks in eighths are constant between thresholds, so the midpoints integrate exactly."""
    inner = masks[(masks > 0) & (masks < 1)]
    selections = [masks >= level for level in (np.arange(8) + 0.5) / 8]
    hits = np.array([(selected & truth).sum((1, 2)) for selected in selections])
    return {
        "MaskDiscreteness": (np.diff(masks) != 0).sum() / len(masks),
        "MaskEntropy": -(inner * np.log(inner) + (1 - inner) * np.log(1 - inner)).sum() / len(masks),
        "MaskAUP": (hits / np.maximum([selected.sum((1, 2)) for selected in selections], 1)).mean(),
        "MaskAUR": (hits / truth.sum((1, 2))).mean(),
    }


@given(eighths, arrays(bool, SHAPE))
def test_functions_and_uneven_batches_in_a_collection(masks, truth):
    masks[0], truth[:, 0, 0] = 0, True  # an all-zero first batch makes a collection merge look-alike states
    expected = by_numpy(masks, truth)
    masks, truth = torch.from_numpy(masks).mT, torch.from_numpy(truth).mT
    values = discreteness(masks, time_dim=1), entropy(masks), aup(masks, truth), aur(masks, truth)
    assert [value.item() for value in values] == pytest.approx(list(expected.values()), rel=1e-5)
    collection = MetricCollection([MaskDiscreteness(time_dim=1), MaskEntropy(), MaskAUP(), MaskAUR()])
    for rows in (slice(0, 1), slice(1, 4), slice(4, 5)):
        collection.update(masks=masks[rows], truth=truth[rows])
    assert {name: value.item() for name, value in collection.compute().items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("precision", ["bf16-true", "16-true", "bf16-mixed", "64-true"])
def test_the_trainers_precision_leaves_the_means_alone(precision):
    masks = torch.zeros(20_000, 12)
    masks[:, 1:9:2], masks[::200, 9] = 0.5, 0.5  # 8 edges, and 10 in every 200th
    truth = masks.flip(1) > 0

    class Measuring(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.metrics = MetricCollection([MaskDiscreteness(), MaskEntropy(), MaskAUP(), MaskAUR()])

        def validation_step(self, batch):
            self.metrics.update(masks=batch[0], truth=batch[1])
            self.found = {name: value.item() for name, value in self.metrics.compute().items()}

    trainer = L.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False, precision=precision)
    batches = DataLoader(list(zip(masks.split(400), truth.split(400), strict=True)), batch_size=None)
    trainer.validate(model := Measuring(), batches, verbose=False)
    assert model.found["MaskDiscreteness"] == pytest.approx(8.01)
    assert model.found == pytest.approx(by_numpy(masks[:, None].double().numpy(), truth[:, None].numpy()), rel=1e-5)


def test_a_perfect_binary_mask():
    truth = torch.eye(4)[None].bool()
    assert (aup(truth, truth), aur(truth, truth), entropy(truth)) == (1, 1, 0)


def test_tuple_masks():
    masks = torch.tensor([[[0.0], [1], [0]]]), torch.tensor([[1.0, 0]])
    assert discreteness(masks, time_dim=(1, None)) == 2
    assert aur(masks, (masks[0], torch.ones(1, 2))) == pytest.approx(2 / 3)


def test_a_sample_without_salient_cells_is_left_out_of_recall():
    metric = MaskAUR()
    assert metric(torch.ones(2, 3), torch.tensor([[1, 0, 0], [0, 0, 0]])) == metric.compute() == 1


def test_an_update_after_a_reset_in_inference_mode():
    metric = MaskEntropy()
    with torch.inference_mode():
        metric.reset()
    metric.update(torch.full((1, 2), 0.5))
    assert metric.compute() == pytest.approx(2 * np.log(2))


@pytest.mark.parametrize("kind", [MaskDiscreteness, MaskEntropy, MaskAUP, MaskAUR])
def test_class_attributes_and_plot(kind):
    assert (kind.higher_is_better, kind.is_differentiable, kind.full_state_update) == (
        "AU" in kind.__name__,
        False,
        False,
    )
    ax = Figure().add_subplot()
    assert kind().plot(torch.tensor(0.5), ax)[1].lines


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: entropy(torch.tensor([[-1.0, 3]])), "from -1 to 3; expected 0 to 1"),
        (lambda: entropy(torch.ones(3)), r"masks\[None\]"),
        (lambda: discreteness(torch.ones(SHAPE)), "time axis is in doubt"),
        (lambda: aup(torch.ones(SHAPE), torch.ones(5, 7, 3)), "expected the same"),
        (lambda: aur(torch.ones(1, 2), torch.full((1, 2), 0.5)), "truth holds fractions"),
    ],
)
def test_bad_masks(call, message):
    with pytest.raises(ValueError, match=message):
        call()
