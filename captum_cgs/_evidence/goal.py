"""What it means for an edit to undo a prediction."""

import numpy as np

from captum_cgs._evidence import tuning
from captum_cgs._evidence.oracle import Oracle
from captum_cgs.search._space import Floats


class Goal:
    """To move the outputs `toward` a known reference; or else down, for a class or a target; or else to zero.

    Attributes:
        whole: All that there is to undo.
    """

    def __init__(self, oracle: Oracle, toward: Floats | None = None, *, has_reference: bool = False) -> None:
        self.oracle, self.whole = oracle, float(np.linalg.norm(oracle.prediction))
        self._back = -np.ones(1) if oracle.is_directed else -oracle.prediction / (self.whole or 1)
        if toward is not None:
            distance = float(np.linalg.norm(toward))
            self.whole, self._back = max(self.whole, distance), toward / distance
        # A move any other way counts a little, and next to nothing where the right way is known.
        self._away = tuning.AWAY**3 if oracle.is_directed or has_reference else tuning.AWAY

    def undone(self, changes: Floats, sizes: Floats | float = 0) -> Floats:
        """How far each change takes the outputs back, up to turning their sign.

        Far from its data a model may say anything, so an edit of such a size counts only as far as it ends at zero.
        """
        whole = self.whole or np.inf
        back = np.minimum(changes @ self._back, 2 * whole)
        undone = np.maximum(back, self._away * np.minimum(np.linalg.norm(changes, axis=-1), whole))
        ends_at_zero = (1 - np.linalg.norm(self.oracle.prediction + changes, axis=-1) / whole).clip(0.01)
        return undone * np.where((np.array(sizes) > tuning.FAR**2) & (not self.oracle.is_log_odds), ends_at_zero, 1)

    def is_met(self, change: Floats) -> bool:
        return bool(self.undone(change) >= tuning.UNDONE * self.whole > 0)
