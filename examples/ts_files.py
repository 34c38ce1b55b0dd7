"""Read a training and a test set in the .ts format, through aeon, as standardised tensors."""

import argparse
import tempfile
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import aeon.datasets
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import TensorDataset

BUNDLED = Path(aeon.datasets.__file__).parent / "data"
WATCH_SIGNALS = [f"{sensor} {axis}" for sensor in ("accelerometer", "gyroscope") for axis in "xyz"]


class DataError(Exception):
    """A problem with the user's files."""


@dataclass(frozen=True)
class Data:
    """Each set holds (inputs, labels, known). Missing values and padding are 0, the training mean, and not known."""

    train: TensorDataset
    test: TensorDataset
    feature_names: list[str]
    class_names: list[str] | None  # None for regression

    @property
    def outputs(self) -> int:
        return 1 if self.class_names is None else len(self.class_names)


def batch_to_inputs(batch: list[Tensor]) -> dict[str, Tensor]:
    """Read a batch for captum-cgs, which then puts no strip on missing values or padding."""
    inputs, labels, known = batch
    return {"inputs": inputs, "labels": labels, "maskable": known}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        default="BasicMotions",
        help="a folder with NAME_TRAIN.ts, NAME_TEST.ts and perhaps features.txt, or a data set that ships with aeon",
    )
    parser.add_argument("--train", type=Path, help="a .ts file to train on, in place of --data")
    parser.add_argument("--test", type=Path, help="a .ts file to explain; by default the training file")
    parser.add_argument("--features", type=Path, help="a text file with a feature name on each line")


def from_options(parser: argparse.ArgumentParser, options: argparse.Namespace) -> Data:
    if options.test and not options.train:
        parser.error("--test needs --train")
    try:
        if options.train:
            return read(options.train, options.test or options.train, options.features)
        return load(options.data, options.features)
    except DataError as error:
        parser.exit(1, f"error: {error}\n")


def load(source: str | Path, features: Path | None = None) -> Data:
    folder = Path(source) if Path(source).is_dir() else BUNDLED / source
    trains = sorted(folder.glob("*_TRAIN.ts"), key=lambda path: len(path.name))
    if not trains:
        raise DataError(f"{source} is neither a folder with a file NAME_TRAIN.ts nor a data set that ships with aeon")
    if features is None and (folder / "features.txt").exists():
        features = folder / "features.txt"
    return read(trains[0], trains[0].with_name(trains[0].name.replace("_TRAIN.ts", "_TEST.ts")), features)


def read(train: Path, test: Path, features: Path | None = None) -> Data:
    (train_series, train_labels), (test_series, test_labels) = _read_file(train), _read_file(test)
    count = len(train_series[0])
    if len(test_series[0]) != count or train_labels.dtype.kind != test_labels.dtype.kind:
        raise DataError(f"{train} and {test} differ in their number of features or their kind of label")
    names = WATCH_SIGNALS if train.parent == BUNDLED / "BasicMotions" else [f"feature {i}" for i in range(count)]
    if features is not None and len(names := _lines(features)) != count:
        raise DataError(f"{features} has {len(names)} names, but {train} has {count} features; give one on each line")

    inputs, split = _padded([*train_series, *test_series]), len(train_series)
    mean = inputs[:split].nanmean((0, 2), keepdim=True)
    spread = (inputs[:split] - mean).square().nanmean((0, 2), keepdim=True).sqrt()
    inputs = ((inputs - mean) / spread.where(spread > 0, 1)).float()
    labels, class_names = np.concatenate([train_labels, test_labels]), None
    if labels.dtype.kind == "f":
        targets = torch.tensor((labels - train_labels.mean()) / (train_labels.std() or 1)).float()
    else:
        classes, indices = np.unique(labels, return_inverse=True)
        targets, class_names = torch.from_numpy(indices), classes.tolist()
    tensors = inputs.nan_to_num(), targets, ~inputs.isnan()
    return Data(
        TensorDataset(*(tensor[:split] for tensor in tensors)),
        TensorDataset(*(tensor[split:] for tensor in tensors)),
        names,
        class_names,
    )


def _lines(path: Path) -> list[str]:
    try:
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
        return [line.strip() for line in text.splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None


def _read_file(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    lines = [line for line in _lines(path) if not line.startswith("#")]
    header = [" ".join(line.lower().split()) for line in lines if line.startswith("@")]
    if "@data" not in header or not lines[-1:] or lines[-1].startswith("@"):
        raise DataError(f"{path} has no @data line with series after it; expected the .ts format")
    if "@timestamps true" in header:  # aeon would drop every minus sign
        raise DataError(f"{path} has time stamps, which aeon misreads; save the values alone, with @timeStamps false")
    with tempfile.TemporaryDirectory() as folder:
        tidy = Path(folder, "tidy.ts")  # aeon takes a blank line for a sample
        tidy.write_text("\n".join(lines), encoding="utf-8")
        try:
            series, labels = aeon.datasets.load_from_ts_file(str(tidy))
        except (OSError, ValueError, IndexError) as error:
            raise DataError(f"cannot read {path}: {str(error).replace(str(tidy), str(path))}") from None
    if len(labels) != len(series) or not len(series[0]):
        raise DataError(f"{path} has no labels; expected @classLabel or @targetLabel true, and one ending each line")
    if any(np.isinf(each).any() for each in series) or (labels.dtype.kind == "f" and not np.isfinite(labels).all()):
        raise DataError(f"{path} holds an infinite value or a missing target; write ? for a missing value in a series")
    return list(series), labels if labels.dtype.kind == "f" else _class_labels(path, lines, len(series))


def _class_labels(path: Path, lines: list[str], samples: int) -> np.ndarray:
    """As they are written. aeon changes their case, and takes every "nan" and "?" in them for a missing value."""
    labels = [line.rpartition(":")[2].strip() for line in lines[-samples:]]
    declared = next((line.split()[2:] for line in lines if line.lower().startswith("@classlabel")), [])
    for number, label in enumerate(labels, 1):
        if not label or not set(label.split()) <= set(declared):
            raise DataError(
                f"{path}: series {number} ends in {label[:40]!r}, but the @classLabel line lists {declared}; "
                "end each series with a colon and one of those"
            )
    return np.array(labels)


def _padded(series: list[np.ndarray]) -> Tensor:
    steps_first = [torch.from_numpy(each.T) for each in series]
    return torch.nn.utils.rnn.pad_sequence(steps_first, batch_first=True, padding_value=torch.nan).mT.contiguous()
