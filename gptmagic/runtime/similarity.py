"""Finds the texts that are most like another, by the TF-IDF of their character n-grams.

A text's vector is the sum of its words' vectors. So each distinct word is cut into n-grams only
once, and a search goes from the query's n-grams to the words that hold them, and on to the texts.
"""

import heapq
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from operator import mul

_GRAM_SIZES = (3, 4, 5)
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
        frequencies: dict[str, int] = defaultdict(int)
        grams = {word: _grams(word) for word in self._texts_with}
        for word, positions in self._texts_with.items():
            for gram in grams[word]:
                self._words_with[gram].append(word)
                frequencies[gram] += len(positions)
        total = len(documents)
        # The square of each n-gram's inverse document frequency, which is what a match adds.
        self._weights = {g: math.log(1 + total / n) ** 2 for g, n in frequencies.items()}
        squares = {word: sum(map(self._weights.__getitem__, grams[word])) for word in grams}
        lengths = (math.sqrt(sum(map(squares.__getitem__, words))) for words in documents)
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

    def _matching_words(self, query: str) -> dict[str, float]:
        """The product of the query's vector with that of each word."""
        grams = [gram for word in _words(query) for gram in _grams(word) if gram in self._weights]
        matches: dict[str, float] = defaultdict(float)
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


def _grams(word: str) -> list[str]:
    if _UNSPACED_RUN.match(word):
        return [word]
    padded = f" {word} "
    return [padded[at : at + size] for size in _GRAM_SIZES for at in range(len(padded) - size + 1)]
