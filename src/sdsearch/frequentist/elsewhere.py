"""The global p0: how often background gives, at any mass, a q0 as large as the largest seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sdsearch.engines.problem import Problem
from sdsearch.engines.provenance import header
from sdsearch.errors import UsageError
from sdsearch.execution.jobs import Chunk
from sdsearch.execution.runner import Session
from sdsearch.files import sha256
from sdsearch.frequentist.discovery import observed_q0, toy_count
from sdsearch.frequentist.joint import JointToys
from sdsearch.frequentist.tails import count_tails, significance
from sdsearch.frequentist.toys import runner_for
from sdsearch.results.frequentist import GlobalP0Result, LocalP0


class _JointQ0:
    """Per toy: the largest q0, then that of each workspace."""

    stream = "joint toys"
    key = "q0"

    def __call__(
        self, context: JointToys, variants: Sequence[float], count: int, rng: np.random.Generator
    ) -> list[Chunk]:
        seen = context.sample(count, rng)
        results = [engine.statistics("q0", [0.0], data, point)[0] for engine, point, data in seen]
        q0 = np.array([result.values for result in results])
        retried = min(count, sum(result.retried for result in results))
        return [Chunk.of(np.vstack([q0.max(axis=0), q0]).T, retried)]


def global_test(problems: Sequence[Problem], session: Session) -> GlobalP0Result:
    if len(problems) < 2:
        raise UsageError("--global needs several workspaces: leave out --mass, or give more files.")
    toys, first = JointToys(problems), problems[0]
    observed = [observed_q0(problem) for problem in problems]
    best = int(np.argmax(observed))
    runner = replace(
        runner_for(first, session),
        context=toys,
        identity=repr(([problem.key for problem in problems], toys.key)),
        label="global",
        chunk=max(min(problem.engine.chunk for problem in problems) // len(problems), 8),
    )
    overall, *local = count_tails(
        first, runner, _JointQ0(), [observed[best], *observed], toy_count(first)
    )
    fields = header(first)
    inputs = [file for problem in problems for file in problem.workspace.inputs]
    digest = sha256("".join(problem.workspace.digest for problem in problems).encode())
    provenance = fields["provenance"].model_copy(
        update={"inputs": list(dict.fromkeys(inputs)), "workspace_digest": digest}
    )
    notes = [note for problem in problems for note in problem.workspace.notes]
    if not toys.is_built:
        notes.append("Channels of one name count as the same events, and all others as disjoint.")
    return GlobalP0Result(
        name="global",
        poi=first.poi_name,
        notes=list(dict.fromkeys(notes)),
        provenance=provenance,
        **overall.fields(),
        most_significant=problems[best].workspace.name,
        trials_factor=None if local[best].is_bound else overall.p / local[best].p,
        local=[
            LocalP0(
                name=problem.workspace.name,
                mass=problem.workspace.mass,
                q0_obs=q0,
                p0=tail.p,
                significance=significance(tail.p),
                upper_bound=tail.is_bound,
            )
            for problem, q0, tail in zip(problems, observed, local, strict=True)
        ],
    )
