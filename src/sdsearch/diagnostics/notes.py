"""What the reader of a fit must know beside its numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from sdsearch.diagnostics.bestfit import BestFit
from sdsearch.diagnostics.other_minima import OtherMinimum
from sdsearch.diagnostics.plan import FitPlan
from sdsearch.results.diagnostics import ChannelYields
from sdsearch.spelling import listing

MOST_NAMED = 3
"""Of the other minima, and of the parameters that set each apart."""


def minima_notes(fit: BestFit, others: Sequence[OtherMinimum]) -> Iterator[str]:
    for other in others[:MOST_NAMED]:
        farthest = np.argsort(-other.errors_away, kind="stable")[:MOST_NAMED]
        moved = [index for index in farthest if other.errors_away[index] > 1 and index != fit.poi]
        named = moved if fit.poi is None else [fit.poi, *moved]
        place = ", ".join(f"{fit.model.names[i]} = {other.point[i]:z.3g}" for i in named)
        is_spanned = fit.poi is not None and other.rise < 0.5
        yield (
            f"The likelihood has another minimum at {place}, whose NLL is only {other.rise:.2f} "
            "higher. "
            + ("The POI's errors include it. All other" if is_spanned else "All")
            + " errors, the impacts and the yields describe the best fit alone."
        )


def fit_notes(
    plan: FitPlan, fit: BestFit, ranked: BestFit, channels: Sequence[ChannelYields]
) -> Iterator[str]:
    """`ranked` is the fit behind the impacts."""
    names, settings = np.array(fit.model.names), plan.problem.settings
    if plan.signal_factor:
        yield (
            f"The signal strength is still the file's POI, {plan.signal_factor!r}. Any sample that "
            f"only {plan.poi_name!r} scales counts as background."
        )
    elif settings.asimov and plan.signal is not None and plan.problem.workspace.replaced_poi:
        yield f"The Asimov data take {plan.poi_name!r} for the signal, at {settings.inject:g}."
    if settings.asimov and settings.control_regions:
        yield (
            "This is a fit to Asimov data in all regions, so its errors include what the signal "
            "regions would measure. It is not the background-only fit, whose errors come from "
            "the control regions alone. For that, use --background-only."
        )
    if len(unknown := names[np.isnan(fit.errors)].tolist()):
        yield (
            f"The data do not determine {listing(unknown)}, so there is no error for them. The "
            "errors on yields leave out what the data do not determine."
        )
    if fit.poi is not None and fit.at_bound[fit.poi]:
        yield _poi_bound(fit, fit.poi, is_released=ranked is not fit)
    for stage in ("prefit", "postfit"):
        bins = [
            f"channel {channel.name!r}, bin {index}"
            for channel in channels
            for index in getattr(channel, stage).clipped
        ]
        if bins:
            more = f" and {len(bins) - 5} more bins" * (len(bins) > 5)
            yield (
                f"{'Before' if stage == 'prefit' else 'After'} the fit, the yield is clipped at "
                f"zero in {'; '.join(bins[:5])}{more}: the samples there add up to zero or less."
            )
    if fit.poi is not None and (linear := int((ranked.free & ~ranked.is_refitted).sum())):
        yield f"The impacts of {linear:,} minor parameters come from the covariance, not refits."


def _poi_bound(fit: BestFit, poi: int, is_released: bool) -> str:
    side = int(np.abs(fit.engine.bounds[poi] - fit.point[poi]).argmin())
    place = (
        f"{fit.model.names[poi]} sits on its {('lower', 'upper')[side]} bound of "
        f"{fit.engine.bounds[poi, side]:g}"
    )
    if fit.model.parameters.stated[poi, side]:
        place += ", which the model states"
    if is_released and side == 0:
        return f"{place}. The impacts let it go below that."
    return (
        f"{place}. That sets its value and one of its errors, and hides most impacts. To go past "
        "it, give the parameter wider bounds."
    )
