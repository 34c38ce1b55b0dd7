"""A base class that Trainers of both Lightning namespaces accept."""

from typing import TYPE_CHECKING

import pytorch_lightning
from lightning.pytorch import Callback

if TYPE_CHECKING:
    EitherCallback = Callback
else:

    class EitherCallback(Callback, pytorch_lightning.Callback):
        pass
