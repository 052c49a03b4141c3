"""The probability of each of a question's labels.

After each cue, a label gets the log of how much likelier the model finds it than it does for a
blank input. The weighted mean over the cues gives the probabilities.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from gptmagic.models.local.questions import Cue, Question
from gptmagic.models.local.reader import Reader, Tokens

Word = frozenset[int]  # the tokens with which it may begin
Odds = dict[tuple[str, Tokens], Mapping[int, float]]  # after a cue and the start of a label

_WORD = re.compile(r"[^\W\d_]{2,}")
_MOST_SPELLED = 6  # of the labels, by the other cues. Each place where labels part takes a request.


@dataclass(frozen=True)
class Weighed:
    probabilities: Sequence[float]
    prompt_tokens: int


async def weigh(reader: Reader, question: Question) -> Weighed:
    scale = await reader.once(
        (question.labels, question.cues), partial(_Scale.of, reader, question)
    )

    async def usual_odds() -> Odds:
        read = [await scale.read(reader, await reader.prompt(b), None) for b in question.blanks]
        return {
            place: {token: fmean(odds[place][token] for odds in read) for token in tokens}
            for place, tokens in (read[0].items() if read else ())
        }

    usual = await reader.once((scale, question.blanks), usual_odds)
    prompt = await reader.prompt(question.messages)
    scores = scale.scores(await scale.read(reader, prompt, usual), usual)
    return Weighed(normalized(scores), len(prompt))


def normalized(scores: Sequence[float]) -> list[float]:
    """The probabilities whose logs differ as the `scores` do."""
    total = _log_sum(scores)
    return [math.exp(score - total) for score in scores]


@dataclass(frozen=True, eq=False)
class _Scale:
    """The labels in a model's tokens: the `words` of each, and its whole spelling."""

    cues: Sequence[Cue]
    words: Sequence[Mapping[Word, float]]  # each with its weight
    spellings: Sequence[Tokens]

    @classmethod
    async def of(cls, reader: Reader, question: Question) -> "_Scale":
        async def starts(word: str) -> Word:
            forms = {word, word.lower(), word.capitalize()}
            return frozenset([(await reader.tokens(f" {form}"))[0] for form in forms])

        labels = question.labels
        words = [frozenset([await starts(w) for w in _WORD.findall(label)]) for label in labels]
        # The closing quote tells a label from a longer one that starts with it.
        texts = (f"{json.dumps(label, ensure_ascii=False)[1:]}." for label in labels)
        spellings = [await reader.tokens(text) for text in texts]
        tell_apart = (
            all(words) and len(set(words)) > len(words) / 2
        )  # unlike those of "A" or "no. 1"
        cues = [cue for cue in question.cues if cue.spells or tell_apart]
        users = Counter(word for own in words for word in own)
        return cls(cues, [{word: 1 / users[word] for word in own} for own in words], spellings)

    async def read(self, reader: Reader, prompt: Tokens, usual: Odds | None) -> Odds:
        """All odds that the scores need. Given the `usual` ones, only likely labels are spelled."""
        odds: Odds = {}
        for cue in self.cues:
            start = prompt + await reader.tokens(cue.text)
            if not cue.spells:
                wanted = {token for own in self.words for word in own for token in word}
                odds[cue.text, ()] = await reader.odds(start, sorted(wanted))
                continue
            likely = self.spellings
            if usual is not None and odds:
                ranked = zip(self.scores(odds, usual), self.spellings, strict=True)
                likely = [tokens for _, tokens in sorted(ranked, reverse=True)[:_MOST_SPELLED]]
            for stem, branches in _forks(self.spellings).items():
                if any(tokens[: len(stem)] == stem for tokens in likely):
                    odds[cue.text, stem] = await reader.odds(start + stem, branches)
        return odds

    def scores(self, odds: Odds, usual: Odds) -> list[float]:
        def gain(place: tuple[str, Tokens], tokens: Collection[int]) -> float:
            now, before = odds[place], usual.get(place)
            return _log_sum([now[t] for t in tokens]) - (
                _log_sum([before[t] for t in tokens]) if before else 0
            )

        def score(cue: Cue, words: Mapping[Word, float], spelling: Tokens) -> float:
            if cue.spells:
                steps = (((cue.text, spelling[:at]), [token]) for at, token in enumerate(spelling))
                return sum(gain(*step) for step in steps if step[0] in odds)
            if (place := (cue.text, ())) not in odds:
                return 0
            return fmean([gain(place, word) for word in words], list(words.values()))

        weights = [cue.weight for cue in self.cues]
        labels = zip(self.words, self.spellings, strict=True)
        return [fmean([score(cue, *label) for cue in self.cues], weights) for label in labels]


def _forks(spellings: Iterable[Tokens]) -> dict[Tokens, list[int]]:
    """Each start after which the `spellings` part, with the tokens that follow it."""
    following: defaultdict[Tokens, set[int]] = defaultdict(set)
    for tokens in spellings:
        for at, token in enumerate(tokens):
            following[tokens[:at]].add(token)
    return {stem: sorted(tokens) for stem, tokens in sorted(following.items()) if len(tokens) > 1}


def _log_sum(logs: Sequence[float]) -> float:
    highest = max(logs)
    return highest + math.log(sum(math.exp(log - highest) for log in logs))
