"""From text to terms: stems, without case or accents, each as a 64-bit number.

Stored indexes hold these numbers, so a change to what a word becomes needs a migration that empties them.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from hashlib import blake2b

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Thai, Lao, Burmese, Khmer and kana put no spaces between words, and Korean puts none before its particles.
_UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff\uac00-\ud7a3{_HAN}"
_ACCENTS = "\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f"  # with the vowel points of Hebrew and Arabic
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # whose vowel signs are no letters to `\w`

# An endless "word", such as encoded bytes, is taken in pieces of 100 characters, so that it cannot swell the cache.
_MAX_DIGITS = 18  # that fit in 64 bits
_ASCII_WORD = re.compile("[a-z0-9]{1,100}")
_WORD = f"([{_UNSPACED}]+)|(?:[^\\W_{_UNSPACED}]|[{_ACCENTS}{_INDIC}]){{1,100}}"
_PLAIN_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i"})
_STEMMED_AS = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi"}

_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a am an and are as at be been but by can could did do does for from had has have he her him his how i if in
        into is it its me my no not of on or our s she should so such t than that the their them then there these they
        this those to us was we were what when where which who whom why will with would you your""",
    )
)


def terms(text: str) -> list[int]:
    """A term for each word of a text, in order."""
    words = _ASCII_WORD.findall(text.lower()) if text.isascii() else _words(text, is_query=False)
    return _terms(words)


def query_terms(query: str) -> set[int]:
    """Words such as "the" count only where there are no others, or where they are in capitals, as "WHO" may be."""
    words = list(_words(query, is_query=True))
    stop_words = _STOP_WORDS - {word.lower() for word in re.findall(r"\b[A-Z]{2,}\b", query) if not query.isupper()}
    return set(_terms([word for word in words if word not in stop_words] or words))


def located_terms(text: str) -> Iterator[tuple[int, int]]:
    """Each term, with the offset of its word."""
    for match in _compiled(_WORD).finditer(text):
        for index, term in enumerate(terms(match[0])):
            yield match.start() + (min(index // 2, len(match[0]) - 1) if match[1] else 0), term


def _words(text: str, is_query: bool) -> Iterator[str]:
    """Where no space marks the words, each pair of neighbours stands for one. So does each Chinese character."""
    is_han = _compiled(f"[{_HAN}]").match
    for match in _compiled(_WORD).finditer(unicodedata.normalize("NFKC", text).casefold()):
        run = match[1]
        if not run or len(run) == 1 or (is_query and len(run) == 2):
            yield match[0]
            continue
        for index, character in enumerate(run):
            if is_han(character):
                yield character
            if index + 1 < len(run):
                yield run[index : index + 2]


def _terms(words: Iterable[str]) -> list[int]:
    """A number is its own term, behind a 1 that keeps its zeros. Few come twice, so they would only flush the cache."""
    return [int("1" + word) if word.isdecimal() and len(word) <= _MAX_DIGITS else _term(word) for word in words]


@lru_cache(maxsize=2**15)
def _term(word: str) -> int:
    if language := _STEMMED_AS.get(unicodedata.name(word[0], "").partition(" ")[0]):
        stem = _without_accents(_stemmer(language)(word))  # these stemmers go by the accents
    else:
        stem = _stemmer("english")(word if word.isascii() else _without_accents(word))
    return int.from_bytes(blake2b(stem.encode(), digest_size=8).digest())


def fold(text: str) -> str:
    """The text without case or accents, for matching letter by letter."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", _without_accents(text.casefold()))


def _without_accents(word: str) -> str:
    return _compiled(f"[{_ACCENTS}]").sub("", unicodedata.normalize("NFD", word)).translate(_PLAIN_LETTERS)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use, since these large classes would slow the start."""
    return re.compile(pattern)


@cache
def _stemmer(language: str) -> Callable[[str], str]:
    from Stemmer import Stemmer

    stem: Callable[[str], str] = Stemmer(language, 0).stemWord  # with no cache of its own, so threads can share it
    return stem
