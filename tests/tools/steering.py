"""A user who answers a run's questions, and a check on processes."""

import psutil

from gptmagic import RunEventType


def fill_forms(client, run, values):
    """Give `values` to every form, or cancel it with `None`. Returns the forms as they come."""
    forms = []

    def fill(form):
        forms.append(form)
        client.prompt_response(form.id, values)

    run.on(RunEventType.PROMPT, fill)
    return forms


def answer_approvals(client, run, accept=lambda approval: True):
    approvals = []

    def answer(question):
        approvals.append(question.approval)
        client.confirm(question.id, accept=accept(question.approval))

    run.on(RunEventType.CALL_CONFIRM, answer)
    return approvals


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
