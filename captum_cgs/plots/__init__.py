"""Pictures of explanations. Each draws on the axes or figure that it is given, or on a new figure, and returns that.

None of them touches pyplot's state.
"""

from captum_cgs.plots._before_after import plot_before_after
from captum_cgs.plots._comparison import plot_comparison
from captum_cgs.plots._curves import plot_error_by_area, plot_history
from captum_cgs.plots._strips import plot_strips
from captum_cgs.plots._summaries import plot_feature_ranking, plot_frequency, plot_least_typical, plot_strip_lengths
from captum_cgs.plots._waterfall import plot_waterfall

__all__ = [
    "plot_before_after",
    "plot_comparison",
    "plot_error_by_area",
    "plot_feature_ranking",
    "plot_frequency",
    "plot_history",
    "plot_least_typical",
    "plot_strip_lengths",
    "plot_strips",
    "plot_waterfall",
]
