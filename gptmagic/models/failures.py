"""What a server's error means: wait, give up on the account, or give up on one input."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

GATEWAY_ERRORS = {502, 504}  # which a wrong set-up gives too
_BUSY = {429, 503, 529, *GATEWAY_ERRORS}
_OVERLOADED = re.compile(r"overloaded|over capacity", re.IGNORECASE)
# The status of an error that came within a 200, by its `code`, `type` or `status`.
_STATUS_BY_NAME = {
    429: "429|rate_limit_exceeded|rate_limit_error|too_many_requests|RESOURCE_EXHAUSTED",
    402: "402|billing_error|insufficient_quota|billing_hard_limit_reached",
    503: "50[234]|529|overloaded(_error)?|server_is_overloaded|(service_)?unavailable(_error)?",
}
_ABOUT_THE_INPUT = re.compile(
    r"flagged|moderation|guardrail|content[_ ](filter|policy|management)|request too large",
    re.IGNORECASE,
)
_SPENT = re.compile(
    r"insufficient[_ ](quota|balance|credit|funds)|credit.balance|out of credit|limit: 0\b"
    r"|(spend(ing)?|hard)[_ ](limit|cap)|usage_limit|budget[_ ](has been )?exceeded",
    re.IGNORECASE,
)
# A 400 may quote the request, so only these words count there: Anthropic's, OpenAI's and LiteLLM's.
_SPENT_AS_400 = re.compile(
    r"credit balance is too low|API usage limits|billing_hard_limit|budget_exceeded", re.IGNORECASE
)
# Google says this of its limits per minute too, but then it names a wait.
_QUOTA = re.compile(
    r"exceeded your (current )?quota|quota[_ ](is |has been )?(exceeded|exhausted|spent)",
    re.IGNORECASE,
)
_SHORT_PERIOD = re.compile(r"per[-_ ]?(minute|second)", re.IGNORECASE)
_LONG_PERIOD = re.compile(r"per[-_ ]?(day|month)|daily|monthly", re.IGNORECASE)
_WAIT_IN_WORDS = re.compile(
    r'(?:try again in|retry in|retry after|retryDelay": ?") ?(\d+(?:\.\d+)?) ?(ms|s)', re.IGNORECASE
)


class HTTPFailure(Exception):
    """A server's answer with an error status, whichever protocol it speaks."""

    def __init__(self, status: int, headers: Mapping[str, str], body: str) -> None:
        super().__init__(status, body)
        self.status = status
        self.headers = headers
        self.body = body
        self.advice = ""  # from whoever has given up on it

    @property
    def is_busy(self) -> bool:
        """Whether the failure is a rate limit or an overload, which all requests wait out."""
        if self.status < 500:
            return self.status in _BUSY
        names_a_wait = "Retry-After" in self.headers or "Retry-After-Ms" in self.headers
        return self.status in _BUSY or names_a_wait or bool(_OVERLOADED.search(self.body))

    @property
    def is_about_the_input(self) -> bool:
        """Whether this request alone was refused, under a status that is mostly the account's."""
        return self.status in {403, 429} and bool(_ABOUT_THE_INPUT.search(self.body))

    @property
    def is_spent(self) -> bool:
        """Whether the account has no credit or quota left."""
        if self.status == 400:
            return bool(_SPENT_AS_400.search(self.body))
        if self.status == 402 or (self.status in {403, 429} and _SPENT.search(self.body)):
            return True
        if self.status != 429:
            return False
        # The wait that Google names in its text is short even when the day's quota is gone.
        if _LONG_PERIOD.search(self.body):
            return "Retry-After" not in self.headers
        is_passing = requested_wait(self) or _SHORT_PERIOD.search(self.body)
        return bool(_QUOTA.search(self.body)) and not is_passing


def failure_within_a_reply(body: str) -> HTTPFailure | None:
    """A server may have sent its 200 before it finds that it is busy, or the account spent."""
    for status, names in _STATUS_BY_NAME.items():
        if re.search(rf"""(code|type|status)["']: ["']?({names})\b""", body, re.IGNORECASE):
            return HTTPFailure(status, {}, body)
    return HTTPFailure(503, {}, body) if _OVERLOADED.search(body) else None


def requested_wait(failure: HTTPFailure) -> float:
    """The seconds after which the server wants to be asked again, or 0 if it does not say."""
    after = failure.headers.get("Retry-After", "")
    for text, unit in ((failure.headers.get("Retry-After-Ms", ""), 0.001), (after, 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", text):
            return float(text) * unit
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(after).timestamp() - time.time(), 0)
    if words := _WAIT_IN_WORDS.search(failure.body):
        return float(words[1]) * (0.001 if words[2].lower() == "ms" else 1)
    return 0
