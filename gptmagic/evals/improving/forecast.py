"""What an improvement will do, and what that will probably cost."""

from collections.abc import Sequence

from gptmagic.evals.comparison import Experiment
from gptmagic.evals.improving.candidates import Candidates, Version
from gptmagic.evals.improving.teacher import ROWS_IN_A_ROUND, rounds_for
from gptmagic.evals.improving.texts import Wording
from gptmagic.sdk.each_row import Group
from gptmagic.sdk.estimate import Estimate
from gptmagic.sdk.inputs import Rows
from gptmagic.sdk.session import Session
from gptmagic.sdk.spec import AgentSpec
from gptmagic.wording import count, dollars

_WORDS_FOR_A_ROW = 100  # in what the teacher reads


def forecast(
    session: Session,
    whole: Experiment,
    candidates: Candidates,
    teaching: tuple[AgentSpec, Wording] | None,
) -> str:
    """The likely cost in words, if the nearest examples win and each rewrite gets a full score."""
    options = whole.candidates[0].group.options
    paid = {"prices": options.get("prices")}

    def of(version: Version, positions: Sequence[int]) -> Estimate:
        rows = whole.rows.at(positions)
        return version.spec.updated(paid).estimate(session, rows.shown)

    versions, split = [candidates.original, *candidates.challengers], candidates.split
    winner = versions[bool(candidates.challengers)]
    parts = [of(version, candidates.to_choose_on) for version in versions]
    parts += [of(candidates.original, split.test), of(winner, split.test)]
    if teaching:
        teacher, wording = teaching
        request = " ".join(
            [*wording.original.values(), *["word"] * _WORDS_FOR_A_ROW * ROWS_IN_A_ROUND]
        )
        a_round = [
            teacher.estimate(session, Rows.of([request])),
            of(winner, [*candidates.to_choose_on, *split.search[:ROWS_IN_A_ROUND]]),
        ]
        parts += [of(winner, candidates.to_learn_from), *a_round * rounds_for(wording)]
    costs = [part.cost for part in parts if part.cost is not None]
    price = f"for {dollars(sum(costs))}" if len(costs) == len(parts) else "at an unknown price"
    requests, tokens = sum(p.requests for p in parts), sum(p.tokens for p in parts)
    has_judge = any(isinstance(criterion.scorer, Group) for criterion in whole.criteria)
    return (
        f"The search uses {count(len(split.search), 'row')}, and another {len(split.test):,} are "
        f"set aside for the test. Together they need about {count(requests, 'request')} and "
        f"{count(tokens, 'token')}, {price}{', besides the judge' * has_judge}."
    )
