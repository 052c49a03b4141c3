"""What a batch will probably cost, worked out with no model, server or tool."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from gptmagic.engine.forecast import TOKENS_PER_ATTACHMENT, prompt_tokens, text_tokens
from gptmagic.engine.preview import known_request, unasked_servers, unknown_parts
from gptmagic.engine.program import input_text, starting_point
from gptmagic.language.program import Tool
from gptmagic.models.choices import choices_in
from gptmagic.models.messages import Request, Usage
from gptmagic.models.prices import cost_of
from gptmagic.models.routing import choose_route
from gptmagic.options import Options
from gptmagic.runtime.attachments import URL
from gptmagic.runtime.masking import masked
from gptmagic.sdk.cell_values import JsonType
from gptmagic.sdk.each_row import Group
from gptmagic.sdk.inputs import Input
from gptmagic.sdk.session import Session
from gptmagic.sdk.task import Turn
from gptmagic.wording import count, dollars

_SAMPLED_ROWS = 100  # whose whole request is built. Of the other rows, only the input is measured
_FREE_ANSWER_TOKENS = 200
_FIELD_TOKENS = 20
_CALL_TOKENS = 30
_RESULT_TOKENS = 200


@dataclass(frozen=True)
class Estimate:
    """What a batch will probably take. Print the estimate to see its `assumptions`.

    `cost` is in US dollars, or `None` if the price is unknown.
    """

    rows: int
    requests: int
    prompt_tokens: int
    completion_tokens: int
    cost: float | None
    model: str
    assumptions: tuple[str, ...]

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __repr__(self) -> str:
        price = "at an unknown price" if self.cost is None else f"for {dollars(self.cost)}"
        work = f"{count(self.requests, 'request')} and {count(self.tokens, 'token')}"
        head = f"{count(self.rows, 'row')}: about {work}, {price}"
        head += f", on {self.model}." if self.model else "."
        return "\n".join([head, *(f"- {assumption}" for assumption in self.assumptions)])


def estimate_group(session: Session, group: Group) -> Estimate:
    """The estimate for all rows of `group`. Rows that a batch would refuse are refused."""
    turn, options = group.turn, session.read_options(group.options)
    entry = session.wait_for(turn.load(options))
    inputs = group.inputs(entry, input_text(options.input))
    if not inputs:
        return Estimate(0, 0, 0, 0, 0.0, "", ())
    step = -(-len(inputs) // _SAMPLED_ROWS)
    sample = inputs[::step]
    requests = [request for input in sample if (request := _request(turn, input, options))]
    if not requests:
        return _of_code(entry, len(inputs))
    beside_input = fmean(map(prompt_tokens, requests)) - fmean(map(_input_tokens, sample))
    answer, basis = _answer_tokens(turn, requests)
    has_tools = bool(requests[0].tools or unasked_servers(entry))
    sizes = (_sizes(input, beside_input, answer, has_tools, options.votes) for input in inputs)
    prompts, completions = zip(*(size for row in sizes for size in row), strict=True)
    number, prompt, completion = len(prompts), round(sum(prompts)), round(sum(completions))
    route = choose_route(turn.definition.model_name, options)
    # Some prices rise with the length of a request, so it is the mean request that is priced.
    mean = max(round(prompt / number), 1), max(round(completion / number), 1)
    price = cost_of(Usage(*mean, sum(mean), cost=None), route, options)
    assumptions = [
        f"An answer is taken to be {count(answer, 'token')} long, {basis}, with no reasoning.",
        *_assumptions(entry, requests, has_tools, options),
    ]
    cost = None if price is None else price * number
    model = masked(route.label)
    return Estimate(len(inputs), number, prompt, completion, cost, model, tuple(assumptions))


def _request(turn: Turn, input: Input, options: Options) -> Request | None:
    assert turn.entry
    text, examples = turn.first_message(input, options)
    return known_request(turn.entry, text, options, turn.schema, examples)


def _of_code(entry: Tool, rows: int) -> Estimate:
    if any(tool.is_prompt for tool in entry.reachable()):
        note = "The program starts with code, so the requests of its prompts are unknown."
        return Estimate(rows, 0, 0, 0, None, "", (note,))
    return Estimate(rows, 0, 0, 0, 0.0, "", ("The program has no prompt, and asks no model.",))


def _input_tokens(input: Input) -> int:
    text, attachments = URL.subn("", input.text) if ";base64," in input.text else (input.text, 0)
    return text_tokens(text) + attachments * TOKENS_PER_ATTACHMENT


def _sizes(
    input: Input, beside_input: float, answer: int, has_tools: bool, votes: int
) -> Iterator[tuple[float, int]]:
    """The tokens in and out of each request of one row, whose history grows with each turn."""
    prompt = beside_input
    for message in (input, *input.later):
        prompt += _input_tokens(message)
        if has_tools:
            yield prompt, _CALL_TOKENS
            prompt += _CALL_TOKENS + _RESULT_TOKENS
        yield from [(prompt, answer)] * votes
        prompt += answer


def _answer_tokens(turn: Turn, requests: Sequence[Request]) -> tuple[int, str]:
    """The likely length of an answer, and the grounds for it."""
    schema = turn.schema.schema if turn.schema else {}
    shown = [m for request in requests for m in request.messages[request.example_span][1::2]]
    choices = {choice.field: choice.values for choice in choices_in(schema)}
    kind = JsonType.of(schema)
    if shown:
        tokens, basis = fmean(text_tokens(message.text) for message in shown), "as in the examples"
    elif "" in choices:
        tokens = max(text_tokens(json.dumps(value, ensure_ascii=False)) for value in choices[""])
        basis = "like the longest choice"
    elif kind.fields:
        tokens, basis = _FIELD_TOKENS * len(kind.fields), f"at {_FIELD_TOKENS} for each field"
    elif kind.names and kind.names <= {"integer", "number", "boolean", "null"}:
        tokens, basis = 3, "as a number is"
    else:
        tokens, basis = _FREE_ANSWER_TOKENS, "as a short paragraph is"
    if (most := requests[0].max_tokens) and most < tokens:
        return most, "which is its Max Tokens"
    return max(round(tokens), 1), basis


def _assumptions(
    entry: Tool, requests: Sequence[Request], has_tools: bool, options: Options
) -> Iterator[str]:
    if has_tools:
        results = f"{_RESULT_TOKENS} tokens of results"
        yield f"Each answer is taken to follow one round of tools, with {results}."
    else:
        yield "There are no rounds of tools."
    if shots := max(request.shots for request in requests):
        yield f"Each request has {count(shots, 'example')}."
    if options.votes > 1:
        yield f"Each answer takes {options.votes:,} votes."
    if any(len(m.content) > bool(m.text) for request in requests for m in request.messages):
        yield f"An image or a PDF is taken to be {TOKENS_PER_ATTACHMENT:,} tokens."
    start = starting_point(entry)[0].tool
    unknown = [*unknown_parts(entry), *(f"the MCP server {s.name}" for s in unasked_servers(entry))]
    others = [tool for tool in start.reachable() if tool.is_prompt and tool is not start]
    unknown += (f"the requests of {tool.name}" for tool in others)
    if unknown:
        yield f"Only a run can tell what these add: {', '.join(unknown)}."
    yield "No reply comes from the cache, and no answer needs a correction."
