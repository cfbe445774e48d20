"""From a config to a directory of workspaces."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from sdsearch.errors import InputError
from sdsearch.files import write_atomic
from sdsearch.generate.assemble import assemble, is_two_sided
from sdsearch.generate.collect import Collector
from sdsearch.generate.config import label_of, load_config, packaged_config, with_options
from sdsearch.generate.fields import mass_text
from sdsearch.generate.inputs import Inputs
from sdsearch.generate.layout import lay_out, overlap
from sdsearch.generate.output import replace_files, to_json
from sdsearch.generate.schema import Config
from sdsearch.generate.spectra import stored_templates
from sdsearch.templates import (
    SIGNAL,
    TEMPLATES_FILE,
    Axis,
    Manifest,
    ManifestEntry,
    Templates,
    signal_by_channel,
    text_digest,
)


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
    config: str | Path | None = None,
    output_dir: str | Path = "workspaces",
    *,
    seed: int | None = None,
    force: bool = False,
    uniform: str | Iterable[str] = (),
    mc_stat: Literal["staterror", "poisson"] | None = None,
    asimov: bool = False,
) -> Build:
    """Write one pyhf workspace per mass, from a TOML config or else the packaged example.

    `seed` and `mc_stat` override the config. `uniform` names systematics that get a uniform
    constraint. `asimov` puts the background expectation in place of signal-region data.
    If a file was edited since it was built, nothing is written unless `force` is set.
    """
    path, directory = None if config is None else Path(config), Path(output_dir)
    sources = [uniform] if isinstance(uniform, str) else uniform
    settings = with_options(load_config(path), seed, sources, mc_stat, asimov)
    try:
        files, manifest, notes = _render(settings, path.parent if path else Path())
    except InputError as error:
        raise InputError(f"{label_of(path)}: {error}") from error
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


def _render(config: Config, base: Path) -> tuple[dict[str, bytes], Manifest, list[str]]:
    with closing(Inputs(config, base)) as inputs, np.errstate(over="ignore", invalid="ignore"):
        collector = Collector(config, inputs, lay_out(config, inputs))
        points = collector.templates()
        spectra = stored_templates(collector)
    files, entries = {}, {}
    for point in points:
        name = "workspace.json" if point.mass is None else f"mass_{mass_text(point.mass)}.json"
        spec, regions = assemble(config, point)
        files[name] = (to_json(spec) + "\n").encode()
        entries[name] = ManifestEntry(
            mass=point.mass,
            signal_yield=point.signal_yield,
            regions=regions,
            signal=signal_by_channel(spec),
            digest=text_digest(files[name]),
        )
    files[TEMPLATES_FILE] = (to_json(spectra.model_dump()) + "\n").encode()
    manifest = Manifest(
        seed=config.seed,
        axis=Axis(label=config.observable.label, unit=config.observable.unit),
        blind=config.blind,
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
