"""An improvement, drawn while it goes."""

from collections.abc import Iterator

from gptmagic.evals.improving.improvement import Improvement
from gptmagic.notebook.widget.live import LiveRun
from gptmagic.views import improvement
from gptmagic.views.blocks import note
from gptmagic.views.calls import spent
from gptmagic.views.markup import element


class LiveImprovement(LiveRun):
    """What the search has found so far, above the progress of the stage that is under way."""

    run: Improvement

    def draw(self) -> Iterator[str]:
        found = "".join(improvement.search(self.run))
        yield improvement.STYLES + element("div", found, "gm-improvement")
        if stage := self.run.stage:
            total, _, ended = stage.progress
            yield note(f"{stage.label}: {len(ended):,} of {total:,}")
            yield f'<progress aria-label="Runs" value="{len(ended)}" max="{total}"></progress>'

    def facts(self) -> list[str]:
        return list(spent(self.trace.usage))
