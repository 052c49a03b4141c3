"""The settings of `%config GPTMagic`."""

from typing import Any

import traitlets
from IPython.core.magic import Magics

from gptmagic.options import SPECS, Spec

# `%config` would print the key, and save it in the notebook.
_CONFIGURABLE = {name: spec for name, spec in SPECS.items() if name != "api_key"}


def _trait(spec: Spec) -> "traitlets.TraitType[Any, Any]":
    kinds: dict[type, Any] = {bool: traitlets.Bool, int: traitlets.Int, float: traitlets.Float}
    trait: traitlets.TraitType[Any, Any] = kinds.get(spec.kind, traitlets.Any)(
        None, allow_none=True, help=spec.help
    )
    return trait.tag(config=True)


_OptionTraits: Any = traitlets.MetaHasTraits(
    "_OptionTraits", (Magics,), {name: _trait(spec) for name, spec in _CONFIGURABLE.items()}
)


class Config(_OptionTraits):  # type: ignore[misc]
    """The settings of `%config`: each option of a run, and the notebook's own settings."""

    confirm = traitlets.Bool(False, help="Ask before any code runs, as --confirm does.").tag(
        config=True
    )
    yes = traitlets.Bool(False, help="Allow everything without asking, as --yes does.").tag(
        config=True
    )
    env = traitlets.Dict(help="Environment variables to set for every run.").tag(config=True)
    questions = traitlets.Enum(
        ["auto", "input"], "auto", help="Set to 'input' to ask with input() instead of cards."
    ).tag(config=True)
    page_trace = traitlets.Bool(
        False, help="Let a Voilà page's visitors see the trace and instructions, and edit calls."
    ).tag(config=True)
    nest_asyncio = traitlets.Bool(
        False, help="Apply nest-asyncio2, so that a tool function may call asyncio.run()."
    ).tag(config=True)

    @traitlets.observe("nest_asyncio")
    def _allow_nested_loops(self, _: object) -> None:
        if self.nest_asyncio:
            import nest_asyncio2  # type: ignore[import-untyped]

            nest_asyncio2.apply()

    @property
    def defaults(self) -> dict[str, Any]:
        """The run options that `%config` has set."""
        values = {name: getattr(self, name) for name in [*_CONFIGURABLE, "env"]}
        return {name: value for name, value in values.items() if value is not None}
