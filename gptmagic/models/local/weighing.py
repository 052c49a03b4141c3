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
from operator import add
from statistics import fmean

from gptmagic.models.local.questions import Cue, Prompt, Question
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
    labels = question.labels
    totals, length = [question.support.get(label, 0.0) for label in labels], 0
    for prompt in question.prompts:
        scale = await reader.once((labels, prompt.cues), partial(_Scale.of, reader, labels, prompt))
        usual = await reader.once((scale, prompt.blanks), partial(scale.usual, reader, prompt))
        tokens = await reader.prompt(prompt.messages)
        scores = scale.scores(await scale.read(reader, tokens, usual, totals), usual)
        totals = [total + prompt.weight * own for total, own in zip(totals, scores, strict=True)]
        length += len(tokens)
    return Weighed(normalized(totals), length)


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
    async def of(cls, reader: Reader, labels: Sequence[str], prompt: Prompt) -> "_Scale":
        async def starts(word: str) -> Word:
            forms = {word, word.lower(), word.capitalize()}
            return frozenset([(await reader.tokens(f" {form}"))[0] for form in forms])

        words = [frozenset([await starts(w) for w in _WORD.findall(label)]) for label in labels]
        # The closing quote tells a label from a longer one that starts with it.
        texts = (f"{json.dumps(label, ensure_ascii=False)[1:]}." for label in labels)
        spellings = [await reader.tokens(text) for text in texts]
        tell_apart = (
            all(words) and len(set(words)) > len(words) / 2
        )  # unlike those of "A" or "no. 1"
        cues = [cue for cue in prompt.cues if cue.spells or tell_apart]
        users = Counter(word for own in words for word in own)
        return cls(cues, [{word: 1 / users[word] for word in own} for own in words], spellings)

    async def usual(self, reader: Reader, prompt: Prompt) -> Odds:
        """The mean of the odds after the prompt's blanks."""
        read = [await self.read(reader, await reader.prompt(blank)) for blank in prompt.blanks]
        return {
            place: {token: fmean(odds[place][token] for odds in read) for token in tokens}
            for place, tokens in (read[0].items() if read else ())
        }

    async def read(
        self,
        reader: Reader,
        prompt: Tokens,
        usual: Odds | None = None,
        so_far: Sequence[float] = (),
    ) -> Odds:
        """All odds that the scores need. Of a real input, only the likeliest labels are spelled."""
        odds: Odds = {}
        for cue in self.cues:
            start = prompt + await reader.tokens(cue.text)
            if not cue.spells:
                wanted = {token for own in self.words for word in own for token in word}
                odds[cue.text, ()] = await reader.odds(start, sorted(wanted))
                continue
            likely = self.spellings
            if usual is not None and (odds or any(so_far)):
                ranked = zip(map(add, so_far, self.scores(odds, usual)), likely, strict=True)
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
