"""The question that one call asks of one workspace."""

from functools import cached_property

from sdsearch.engines.asimov import asimov_point
from sdsearch.engines.base import NOTHING, Engine
from sdsearch.engines.compiled import CompiledEngine
from sdsearch.engines.profile import ProfileLikelihood
from sdsearch.formats.loaded import Workspace
from sdsearch.settings import Settings


class Problem(ProfileLikelihood):
    """The profile likelihood with the engine, held parameters and data that the settings choose."""

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self.workspace, self.settings = workspace, settings
        model = workspace.model.holding(settings.fix)
        poi = NOTHING if workspace.poi is None else model.names.index(workspace.poi)
        if settings.engine == "compiled":
            engine: Engine = CompiledEngine(model, poi)
        else:
            from sdsearch.engines.reference import PyhfEngine  # Importing pyhf takes a second.

            engine = PyhfEngine(model, poi, workspace.spec)
        data = model.data
        if settings.asimov:
            point = asimov_point(engine, settings.inject, settings.control_regions, workspace.label)
            data = engine.expected(point)
        super().__init__(engine, data, workspace.label)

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
        return repr((self.workspace.digest, s.engine, sorted(s.fix.items()), blinding))
