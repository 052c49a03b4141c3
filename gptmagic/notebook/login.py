"""`%gptmagic login`: takes an API key through a password form, so that no cell holds it."""

from gptmagic.engine.program import ask_user
from gptmagic.engine.run_context import RunContext
from gptmagic.engine.state import Outcome
from gptmagic.errors import OptionError
from gptmagic.sdk.task import Task
from gptmagic.tools.base import PromptField

CREDENTIAL_NAME = "api-key"


class Login(Task):
    api_key: str | None = None

    async def run(self, run_context: RunContext) -> Outcome:
        field = PromptField("key", "API key", sensitive=True)
        values = await ask_user(run_context, "Enter the API key of your model's endpoint.", [field])
        if not values.get("key", "").strip():
            raise OptionError("No key was entered. Run %gptmagic login again.")
        self.api_key = values["key"]
        return Outcome("The key is in this kernel's memory until the kernel ends.")
