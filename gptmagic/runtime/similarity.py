"""Finds the texts that are most like another, by the TF-IDF of their character n-grams.

A text's vector is the sum of its words' vectors. So each distinct word is cut into n-grams only
once, and a search goes from the query's n-grams to the words that hold them, and on to the texts.
"""

import heapq
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from operator import mul

_GRAM_SIZES = (3, 4, 5)
# Beyond this many words, the rarer ones match only whole or by their stem, which is far quicker.
_COMMON_WORDS = 5_000
_STEM = 5
_MOST_WITH_A_STEM = 50
# Each step of a search takes the most telling matches first, and ends after this many.
_MOST_WORDS = 4_000
_MOST_TEXTS = 15_000
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no spaces between their words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_ASCII_WORD = re.compile(r"[a-z0-9]+")


class TextIndex:
    """Equal texts and queries give equal results, in any process."""

    def __init__(self, texts: Iterable[str]) -> None:
        documents = [_words(text) for text in texts]
        self._texts_with: dict[str, list[int]] = defaultdict(list)
        for position, words in enumerate(documents):
            for word in words:
                self._texts_with[word].append(position)
        self._words_with: dict[str, list[str]] = defaultdict(list)
        self._weights: dict[str, float] = {}  # of each n-gram of the common words
        self._rare_words_with: dict[str, list[str]] = defaultdict(list)  # by their stems
        self._rare_weights: dict[str, float] = {}  # of each n-gram of a rare word, by that word
        words = sorted(self._texts_with, key=lambda word: -len(self._texts_with[word]))
        squares = self._add_common(words[:_COMMON_WORDS], len(documents))
        squares |= self._add_rare(words[_COMMON_WORDS:], len(documents))
        lengths = (math.sqrt(sum(map(squares.__getitem__, each))) for each in documents)
        self._scales = [1 / length if length else 0.0 for length in lengths]

    def nearest(self, query: str, number: int) -> list[int]:
        """The positions of up to `number` texts that share something with `query`, best first."""
        sums, visited = [0.0] * len(self._scales), 0
        matches = self._matching_words(query)
        for word in sorted(matches, key=matches.__getitem__, reverse=True):
            weight, positions = matches[word], self._texts_with[word]
            for position in positions:
                sums[position] += weight
            if (visited := visited + len(positions)) > _MOST_TEXTS:
                break
        scores = list(map(mul, sums, self._scales))
        best = heapq.nlargest(number, range(len(scores)), key=scores.__getitem__)
        return [position for position in best if scores[position]]

    def _add_common(self, words: Sequence[str], total: int) -> dict[str, float]:
        """Index `words` by their n-grams, and give the squared length of each one's vector."""
        grams, frequencies = {word: _grams(word) for word in words}, defaultdict[str, int](int)
        for word in words:
            for gram in grams[word]:
                self._words_with[gram].append(word)
                frequencies[gram] += len(self._texts_with[word])
        self._weights = {gram: _weight(number, total) for gram, number in frequencies.items()}
        return {word: sum(map(self._weights.__getitem__, grams[word])) for word in words}

    def _add_rare(self, words: Sequence[str], total: int) -> dict[str, float]:
        """Like `_add_common`, but each n-gram is taken to be as rare as its word."""
        for word in words:
            self._rare_weights[word] = _weight(len(self._texts_with[word]), total)
            if len(word) >= _STEM:
                self._rare_words_with[word[:_STEM]].append(word)
        return {word: self._rare_weights[word] * _gram_count(word) for word in words}

    def _matching_words(self, query: str) -> dict[str, float]:
        """The product of the query's vector with that of each word."""
        own, matches = _words(query), defaultdict[str, float](float)
        for word in own:
            for other in self._rare_words_with.get(word[:_STEM], [])[:_MOST_WITH_A_STEM]:
                matches[other] = self._rare_weights[other] * _gram_count(word[: _STEM - 1])
        for word in filter(self._rare_weights.__contains__, own):
            matches[word] = self._rare_weights[word] * _gram_count(word)
        grams = [gram for word in own for gram in _grams(word) if gram in self._weights]
        visited = 0
        for gram in sorted(grams, key=self._weights.__getitem__, reverse=True):
            weight, words = self._weights[gram], self._words_with[gram]
            for word in words:
                matches[word] += weight
            if (visited := visited + len(words)) > _MOST_WORDS:
                break
        return matches


def likeness(text: str, other: str) -> float:
    """The share of their n-grams that two texts have in common, as a cosine."""
    one, two = ({gram for word in _words(t) for gram in _grams(word)} for t in (text, other))
    return len(one & two) / math.sqrt(len(one) * len(two) or 1)


def _words(text: str) -> list[str]:
    """Each word once. Where a script has no spaces, each character and each pair is a word."""
    if text.isascii():
        return list(dict.fromkeys(_ASCII_WORD.findall(text.lower())))
    text = unicodedata.normalize("NFKC", text).casefold()
    text = text.translate({ord(character): _spaced(character) for character in set(text)})
    words = _UNSPACED_RUN.sub(" ", text).split()
    for run in _UNSPACED_RUN.findall(text):
        words += [*run, *map(str.__add__, run, run[1:])]
    return list(dict.fromkeys(words))


@cache
def _spaced(character: str) -> str:
    """Unlike `\\w`, this keeps the vowel signs of Indic scripts, and takes an emoji for a word."""
    category = unicodedata.category(character)
    return character if category[0] in "LMN" else f" {character} " if category == "So" else " "


def _weight(frequency: int, total: int) -> float:
    """What a shared n-gram adds to a product: the square of its inverse document frequency."""
    return math.log(1 + total / frequency) ** 2


def _gram_count(word: str) -> int:
    """The length of `_grams(word)`."""
    return 1 if _UNSPACED_RUN.match(word) else max(3 * len(word) - 3, 1)


def _grams(word: str) -> list[str]:
    if _UNSPACED_RUN.match(word):
        return [word]
    padded = f" {word} "
    return [padded[at : at + size] for size in _GRAM_SIZES for at in range(len(padded) - size + 1)]
