"""Pictures of explanations. Each draws on the axes or figure that it is given, or on a new figure.

None of them touches pyplot's state.
"""

from captum_cgs.plots._strips import plot_strips

__all__ = ["plot_strips"]
