"""From a config to a directory of workspaces."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sdsearch.errors import InputError
from sdsearch.execution.progress import Progress
from sdsearch.files import text_digest, write_atomic
from sdsearch.generate.assemble import assemble, is_two_sided
from sdsearch.generate.collect import Collector
from sdsearch.generate.config import label_of, load_config, packaged_config, with_options
from sdsearch.generate.fields import mass_text
from sdsearch.generate.histograms import Templates
from sdsearch.generate.inputs import Inputs
from sdsearch.generate.layout import lay_out, overlap
from sdsearch.generate.output import replace_files, to_json
from sdsearch.generate.schema import Config
from sdsearch.generate.spectra import stored_templates
from sdsearch.manifest import (
    SIGNAL,
    Axis,
    Manifest,
    ManifestEntry,
    Presentation,
    signal_by_channel,
)
from sdsearch.templates import TEMPLATES_FILE


@dataclass(frozen=True)
class Build:
    """What `build_workspaces` left in a directory."""

    directory: Path
    workspaces: list[Path]
    """In order of mass."""
    manifest: Manifest
    removed: list[Path]
    """Unedited files of masses that the config no longer lists."""
    notes: list[str]


def build_workspaces(
    config: str | Path | Mapping[str, Any] | None = None,
    output_dir: str | Path = "workspaces",
    *,
    seed: int | None = None,
    force: bool = False,
    uniform: str | Iterable[str] = (),
    mc_stat: Literal["staterror", "poisson"] | None = None,
    asimov: bool = False,
    overrides: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Build:
    """Build plain pyhf workspaces from histograms, events or shapes, as a config describes them.

    The likelihood is HistFactory's (Cranmer et al., CERN-OPEN-2012-016), and docs/config.md lists
    every key. A manifest beside the workspaces holds what pyhf's schema has no place for.

    Args:
        config: A TOML file, or the same content as a dict. Paths in a file start at its
            directory, and paths in a dict at the working directory. None builds the example.
        output_dir: Where the files go.
        seed: Replaces the config's seed, which decides every sampled number.
        force: Replace files that were edited since they were built. Otherwise such a file
            stops the build before anything is written.
        uniform: The systematics that get a uniform constraint.
        mc_stat: Replaces the config's kind of shared MC-statistics term.
        asimov: Build blind, as with ``blind = true`` in the config.
        overrides: Keys of the config to replace, as in ``{"signal.mc_errors": "shared"}``.
        progress: Report on stderr how far a long build has come.

    Returns:
        The paths of the workspaces, their manifest, and notes on what the build found.

    Example:
        >>> import sdsearch, tempfile
        >>> config = {
        ...     "masses": [400, 600],
        ...     "observable": {"range": [0, 1000]},
        ...     "regions": {"SR": {"role": "signal", "edges": ["M - 50", "M + 50"]}},
        ...     "backgrounds": {"continuum": {"shape": {"type": "flat"}, "yield": 50}},
        ...     "signal": {"shape": {"type": "gaussian", "mean": "M", "sigma": 20}, "yield": 10},
        ... }
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     built = sdsearch.build_workspaces(config, directory)
        >>> [path.name for path in built.workspaces]
        ['mass_400.json', 'mass_600.json']
    """
    directory = Path(output_dir)
    base = Path(config).parent if isinstance(config, str | Path) else Path()
    names = [uniform] if isinstance(uniform, str) else uniform
    settings = with_options(load_config(config, overrides), seed, names, mc_stat, asimov)
    try:
        with closing(Progress(progress)) as meter:
            files, manifest, notes = _render(settings, base, meter)
    except InputError as error:
        raise InputError(f"{label_of(config)}: {error}") from error
    removed, more_notes = replace_files(directory, files, manifest, force)
    paths = [directory / name for name in manifest.workspaces]
    return Build(directory, paths, manifest, removed, notes + more_notes)


def write_config(
    path: str | Path = "search.toml",
    template: Literal["example", "histograms", "events"] = "example",
    *,
    force: bool = False,
) -> Path:
    """Write a commented config to start from."""
    target = Path(path)
    if target.exists() and not force:
        raise InputError(f"{target}: it already exists. Give another name, or add --force.")
    write_atomic(target, packaged_config(template))
    return target


def _render(
    config: Config, base: Path, progress: Progress
) -> tuple[dict[str, bytes], Manifest, list[str]]:
    with closing(Inputs(config, base)) as inputs, np.errstate(over="ignore", invalid="ignore"):
        collector = Collector(config, inputs, lay_out(config, inputs))
        points = collector.templates(progress)
        spectra = stored_templates(collector)
    files, entries = {}, {}
    progress.begin("Writing", len(points), "workspaces")
    for point in points:
        progress.advance(1)
        name = "workspace.json" if point.mass is None else f"mass_{mass_text(point.mass)}.json"
        spec, regions, companions = assemble(config, point)
        files[name] = (to_json(spec) + "\n").encode()
        entries[name] = ManifestEntry(
            mass=point.mass,
            signal_yield=point.signal_yield,
            regions=regions,
            companions=companions,
            signal=signal_by_channel(spec),
            digest=text_digest(files[name]),
        )
    files[TEMPLATES_FILE] = (to_json(spectra.model_dump()) + "\n").encode()
    manifest = Manifest(
        seed=config.seed,
        axis=Axis(label=config.observable.label, unit=config.observable.unit),
        blind=config.blind,
        sampled_data=collector.has_sampled_data,
        presentation=Presentation(order=list(config.backgrounds)),
        workspaces=entries,
        templates_digest=text_digest(files[TEMPLATES_FILE]),
    )
    return files, manifest, list(dict.fromkeys(_notes(config, points)))


def _notes(config: Config, points: list[Templates]) -> Iterator[str]:
    for name, systematic in config.systematics.items():
        if systematic.constraint == "uniform" and is_two_sided(config, name):
            yield f"{name} has down variations: it is uniform on [-1, 1], with (up - down) / 2."
    for name in config.backgrounds:
        found = (p[name] for point in points for p in point.processes.values() if name in p)
        if not any(template.values.any() for template in found):
            yield f"{name} has no events in any region. Check its input, the cuts and the units."
    if not any(counts.any() for point in points for counts in point.data.values()):
        yield "There are no data events in any region. Check the input, the cuts and the units."
    for point in points:
        for region, processes in point.processes.items():
            background = sum(t.values for name, t in processes.items() if name != SIGNAL)
            for index in np.flatnonzero((background == 0) & (point.data[region] > 0))[:3]:
                yield f"Bin {index + 1} of {region} has data but no background. Merge that bin."
    if config.blind:
        regions = {(r.name, r.edges[0], r.edges[-1]): r for p in points for r in p.regions}.values()
        for control in (region for region in regions if region.role == "control"):
            if any(other.role == "signal" and overlap(control, other) for other in regions):
                yield f"The data in {control.name} reach into the signal region of another mass."
