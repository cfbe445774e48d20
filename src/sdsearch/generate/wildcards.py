"""Writing out a config's shorthand: wildcards in names, and one table for several systematics."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from sdsearch.generate.inputs import InputKeys, overridden
from sdsearch.generate.schema import (
    Background,
    Config,
    Data,
    Effect,
    EffectKeys,
    FreeFactor,
    Process,
    Systematic,
    key_of,
)
from sdsearch.spelling import suggest

_Table = TypeVar("_Table", bound=Process | FreeFactor | EffectKeys)


def matching(
    patterns: Sequence[str], known: Collection[str], key: str, kind: str, problems: list[str]
) -> tuple[str, ...]:
    """The names that the patterns match, less those that a pattern after a ! matches."""
    found: list[str] = []
    for index, pattern in enumerate(patterns):
        excludes = pattern.startswith("!") and pattern not in known
        pattern = pattern[excludes:]
        names = [pattern] if pattern in known else [n for n in known if fnmatchcase(n, pattern)]
        if not names:
            problems.append(f"{key}: there is no {kind} {pattern!r}. {suggest(pattern, known)}")
        if excludes:
            found = [name for name in (found if index else known) if name not in names]
        else:
            found += names
    return tuple(dict.fromkeys(found))


def written_out(config: Config) -> tuple[Config, list[str]]:
    """The same config with every name in full, and the problems met, each after its key."""
    writer = _Writer(config)
    update = {
        "backgrounds": {n: writer.background(n, table) for n, table in config.backgrounds.items()},
        "signal": config.signal and writer.process("signal", config.signal),
        "data": config.data
        and config.data.model_copy(update=writer.per_region("data", config.data)),
        "systematics": writer.systematics(),
        "order": matching(config.order, config.processes, "order", "sample", writer.problems),
    }
    return config.model_copy(update=update), writer.problems


class _Writer:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.problems: list[str] = []

    def regions(self, key: str, patterns: Sequence[str]) -> tuple[str, ...]:
        return matching(patterns, self.config.regions, key, "region", self.problems)

    def with_names(self, key: str, table: _Table, **update: Any) -> _Table:
        if table.regions is not None:
            update["regions"] = self.regions(f"{key}.regions", table.regions)
        if isinstance(table, EffectKeys):
            known = self.config.processes
            update["samples"] = matching(
                table.samples, known, f"{key}.samples", "sample", self.problems
            )
        return table.model_copy(update=update)  # type: ignore[return-value]

    def per_region(self, key: str, table: Data) -> dict[str, Any]:
        """Where several patterns match a region, the keys of the later one win."""
        found: dict[str, InputKeys] = {}
        for pattern, keys in table.per_region.items():
            for region in self.regions(f"{key}.per_region", [pattern]):
                earlier = found[region].given() if region in found else {}
                found[region] = InputKeys.model_construct(**overridden(earlier, keys.given()))
        return {"per_region": found}

    def process(self, key: str, table: Process, **update: Any) -> Process:
        return self.with_names(key, table, **update, **self.per_region(key, table))

    def background(self, name: str, table: Background) -> Process:
        key = key_of(name)
        factors = {
            kind: [self.with_names(f"{key}.{kind}", factor) for factor in getattr(table, kind)]
            for kind in ("normfactor", "shapefactor")
        }
        return self.process(key, table, **factors)

    def systematics(self) -> dict[str, Systematic]:
        found = {}
        for title, table in self.config.systematics.items():
            key = f"systematics.{title}"
            table = self.with_names(key, table)
            effects = [
                self.with_names(f"{key}.effects[{number}]", effect)
                for number, effect in enumerate(table.effects, 1)
            ]
            if table.changes:
                own = {name: getattr(table, name) for name in EffectKeys.model_fields}
                effects = [Effect.model_construct(**own)]
            for name in table.names or [title]:
                if name in found:
                    self.problems.append(f"{key}: {name!r} is defined twice. Remove one.")
                found[name] = table.model_copy(update={"effects": effects})
        return found
