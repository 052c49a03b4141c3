"""What engines must agree on after a trial: not ids, seeds or the wording of their own texts."""

import json


def observed(trial):
    """The part of a trial that is compared with the reference's."""
    paths = {name: trial.folder / name for name in trial.case.check_files}
    seen = {
        "failed": trial.error is not None,
        "turns": trial.turns,
        "requests": [essence(request, trial.case) for request in trial.model.requests],
        "files": {
            name: path.read_text(encoding="utf-8") if path.exists() else None
            for name, path in paths.items()
        },
    }
    return json.loads(trial.unfill(json.dumps(seen)))


def essence(request, case):
    kept = {
        "model": request["model"],
        "messages": [message_essence(message, case) for message in request["messages"]],
        "tools": [tool_essence(tool["function"], case) for tool in request.get("tools") or []],
        "temperature": round(request.get("temperature") or 0, 4),
        "max_tokens": request.get("max_tokens") or request.get("max_completion_tokens"),
        "response_format": (request.get("response_format") or {}).get("type"),
    }
    return {key: value for key, value in kept.items() if value}


def message_essence(message, case):
    own_wording = message["role"] == "tool" and case.results_mention is not None
    kept = {message["role"]: "<own wording>" if own_wording else message.get("content") or ""}
    if calls := [call["function"] for call in message.get("tool_calls") or []]:
        kept["calls"] = [[call["name"], call.get("arguments", "")] for call in calls]
    return kept


def tool_essence(function, case):
    properties = (function.get("parameters") or {}).get("properties") or {}
    return {
        "name": function["name"],
        "description": written_description(function, case),
        "params": {name: written_description(spec, case) for name, spec in properties.items()},
    }


def written_description(described, case):
    """A description counts only where the case wrote it, not the engine."""
    sources = " ".join([case.script, *case.files.values(), *case.served.values()])
    text = " ".join((described.get("description") or "").split())
    return text if text in " ".join(sources.split()) else ""


def complaints(trial):
    """What is wrong with a trial whatever the reference did."""
    case, requests = trial.case, trial.model.requests
    if (trial.error is None) != (case.error_mentions is None):
        yield "the run succeeded" if trial.error is None else f"the run failed: {trial.error}"
    if len(requests) != len(case.replies):
        yield f"{len(requests)} requests for {len(case.replies)} replies"
    last = requests[-1]["messages"] if requests else []
    results = "\n".join(str(message.get("content")) for message in tool_results(last))
    if case.results_mention is None and "ERROR" in results:
        yield f"a tool failed: {results}"
    yield from unmentioned(case.results_mention, results)
    yield from unmentioned(case.error_mentions, trial.error or "")
    for request in requests:
        yield from mismatched_ids(request["messages"])


def tool_results(messages):
    return [message for message in messages if message["role"] == "tool"]


def unmentioned(words, text):
    return [f"no {word!r} in {text!r}" for word in words or [] if word.lower() not in text.lower()]


def mismatched_ids(messages):
    asked = [call.get("id") for message in messages for call in message.get("tool_calls") or []]
    answered = [message.get("tool_call_id") for message in tool_results(messages)]
    if asked != answered or not all(asked) or len(set(asked)) != len(asked):
        yield f"the calls {asked} are answered as {answered}"
