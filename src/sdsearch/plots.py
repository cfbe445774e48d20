"""The plot functions. Each takes results and returns a Matplotlib figure."""

from sdsearch.present.plots import *  # noqa: F403
from sdsearch.present.plots import __all__ as __all__
