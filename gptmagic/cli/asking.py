"""How the command asks a run's questions."""

import argparse
import sys

from gptmagic.engine import questions
from gptmagic.engine.events import CallConfirm, Question
from gptmagic.engine.questions import Verdict
from gptmagic.options import variables
from gptmagic.runtime.terminal import terminal
from gptmagic.sdk.answering import answer_from_input, answer_unattended, refusal
from gptmagic.sdk.run import Run
from gptmagic.tools.base import Pause, Repeat
from gptmagic.wording import visible


class Asker:
    """A pipe may answer forms and the questions that a flag asks for, but approves nothing else."""

    def __init__(self, flags: argparse.Namespace) -> None:
        self.has_refused = False
        self._answers = variables(flags.answer or ())
        self._confirms = bool(flags.confirm)
        self._can_read = bool(sys.stdin) and "-" not in {flags.input, flags.each, flags.words[0]}

    def __call__(self, run: Run, question: Question) -> None:
        if not self._can_read:
            answer_unattended(run, question, self._answers)
        elif (
            not isinstance(question, CallConfirm)
            or isinstance(question.approval, Pause | Repeat)
            or self._confirms
            or terminal()
        ):
            answer_from_input(run, question, self._answers, sys.stderr)
        elif run.is_chat:  # the call fails, and the messages that wait in the pipe are not lost
            self.has_refused = True
            print(f"gptmagic: {visible(refusal(question))}", file=sys.stderr)
            questions.answer(question.id, Verdict(False, "Nobody is there to approve it."))
        else:
            answer_unattended(run, question, self._answers)
