"""The question that one call asks of one workspace."""

from functools import cached_property

from sdsearch.engines.asimov import asimov_point
from sdsearch.engines.base import NOTHING, Engine
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.engines.profile import ProfileLikelihood
from sdsearch.errors import UsageError
from sdsearch.formats.loaded import Workspace
from sdsearch.model.model import Model
from sdsearch.settings import Settings


class Problem(ProfileLikelihood):
    """The profile likelihood with the engine, held parameters and data that the settings choose."""

    def __init__(
        self, workspace: Workspace, settings: Settings, poi_range: tuple[float, float] | None = None
    ) -> None:
        """Without `poi_range`, the POI runs from zero upwards."""
        self.workspace, self.settings, self._poi_range = workspace, settings, poi_range
        # A held parameter may act only in a region that is predicted and not fitted.
        named = workspace.model.parameters.named
        model = workspace.model.holding({n: v for n, v in settings.fix.items() if len(named(n))})
        poi = NOTHING if workspace.poi is None else model.names.index(workspace.poi)
        engine = (
            CompiledEngine(model, poi) if settings.engine == "compiled" else self._pyhf(model, poi)
        )
        if poi_range:
            bounds = engine.bounds.copy()
            bounds[poi] = poi_range
            engine = engine.within(bounds)
        data = model.data
        if settings.asimov:
            point = asimov_point(engine, settings.inject, settings.control_regions, workspace.label)
            data = engine.expected(point)
        super().__init__(engine, data, workspace.label)

    def _pyhf(self, model: Model, poi: int) -> Engine:
        from sdsearch.engines.reference import PyhfEngine  # Importing pyhf takes a second.

        workspace = self.workspace
        if workspace.spec is None or len(model.channels) < len(workspace.spec["channels"]):
            raise UsageError(
                f"{workspace.label}: pyhf can evaluate only the whole of a pyhf workspace. "
                "Leave out --engine."
            )
        return PyhfEngine(model, poi, workspace.spec)

    @cached_property
    def compiled(self) -> CompiledEngine:
        """The compiled engine, for work that pyhf's cannot do."""
        engine = self.engine
        return (
            engine if isinstance(engine, CompiledEngine) else CompiledEngine(self.model, self.poi)
        )

    @property
    def key(self) -> str:
        """Identifies the model, the data and the engine, for the toy store."""
        s = self.settings
        auxiliary = [channel.name for channel in self.model.channels if channel.role == "auxiliary"]
        blinding = s.asimov, s.inject, sorted(s.control_regions), auxiliary
        question = sorted(s.fix.items()), list(self.model.bins), self.poi, self._poi_range
        return repr((self.workspace.digest, s.engine, question, blinding))
