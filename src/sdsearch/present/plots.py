"""Every plot function. Each takes results and returns a Matplotlib figure."""

from sdsearch.present.figures.bayes import plot_corner, plot_posterior, plot_toy_limits
from sdsearch.present.figures.contours import plot_contour, plot_cross_section_map
from sdsearch.present.figures.curves import (
    plot_cls_curve,
    plot_cross_sections,
    plot_global_p0,
    plot_limits,
    plot_p0,
)
from sdsearch.present.figures.fit import (
    plot_correlations,
    plot_group_impacts,
    plot_impacts,
    plot_profile,
    plot_pulls,
)
from sdsearch.present.figures.scans import (
    plot_coverage,
    plot_interval,
    plot_scan,
    plot_test_statistics,
)
from sdsearch.present.figures.spectra import plot_densities, plot_templates
from sdsearch.present.figures.variations import plot_systematic
from sdsearch.present.figures.yields import plot_regions, plot_yields

__all__ = [
    "plot_cls_curve",
    "plot_contour",
    "plot_corner",
    "plot_correlations",
    "plot_coverage",
    "plot_cross_section_map",
    "plot_cross_sections",
    "plot_densities",
    "plot_global_p0",
    "plot_group_impacts",
    "plot_impacts",
    "plot_interval",
    "plot_limits",
    "plot_p0",
    "plot_posterior",
    "plot_profile",
    "plot_pulls",
    "plot_regions",
    "plot_scan",
    "plot_systematic",
    "plot_templates",
    "plot_test_statistics",
    "plot_toy_limits",
    "plot_yields",
]
