"""The underflow and overflow of stored histograms, which are never dropped on a guess."""

from collections.abc import Sequence

from sdsearch.errors import InputError
from sdsearch.generate.binned import Binned
from sdsearch.generate.regions import BinnedRegion

NEGLIGIBLE_SHARE = 0.01
"""A flow below this share of what it is compared with moves a limit by about as little."""


def check_flows(
    region: BinnedRegion, what: str, histograms: Sequence[Binned], whole: float | None = None
) -> None:
    """Stop if the config is silent on a flow that matters, in the sum of some histograms.

    The flow is compared with `whole`, or else with the outer bin that would take it.
    """
    if not any(found.is_stored for found in histograms):
        return
    for axis, bins in enumerate(region.axes):
        for side, outer in (("underflow", 0), ("overflow", -1)):
            if getattr(bins, side) is not None:
                continue
            flows = [found.flow(region.axes, axis, side) for found in histograms]
            if not any(flows):
                continue
            yields = (found.yields(region.axes).reshape(region.shape) for found in histograms)
            kept = sum(y.take(outer, axis).sum() for y in yields) if whole is None else whole
            if abs(sum(flows)) > NEGLIGIBLE_SHARE * abs(kept):
                largest = histograms[max(range(len(flows)), key=lambda i: abs(flows[i]))]
                along = f" of axis {axis + 1}" * (len(region.axes) > 1)
                raise InputError(
                    f"{largest.label}: its {side}{along} holds a part of {what} that matters, and "
                    f"the config does not say where it belongs. In [regions.{region.name}], set "
                    f"{side} = true to add it to the outer bin, or {side} = false to leave it out."
                )
