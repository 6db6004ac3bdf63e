"""Read class names as people write them."""

import re
import unicodedata
from itertools import groupby, pairwise

_CAMEL_HUMP = re.compile(r"(?<=[A-Za-z][a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_APOSTROPHES = "'’"
NEGATIONS = frozenset(
    "no not non never without cannot can't don't doesn't didn't isn't won't".split()
)
FUNCTION_WORDS = NEGATIONS | frozenset(
    """a about after all also an and any are as at be been but by can did do does etc for from had
    has have how i if in into is it its me my of on or our so some such than that the their them
    they this to up very vs was we were what when where which who why will with you your""".split()
)
_SHORT_FORMS = {
    "sci": "science",
    "tech": "technology",
    "biz": "business",
    "econ": "economics",
    "edu": "education",
    "gov": "government",
    "govt": "government",
    "intl": "international",
    "mgmt": "management",
}


def split_name(name: str) -> list[str]:
    """The lower-case words of a name.

    >>> split_name("MeanOfTransportation"), split_name("Sci/Tech"), split_name("C++_tips")
    (['mean', 'of', 'transportation'], ['science', 'technology'], ['c++', 'tips'])
    """
    spaced = _CAMEL_HUMP.sub(" ", unicodedata.normalize("NFKC", name)).lower()
    runs = ("".join(run) for inside, run in groupby(spaced, _is_in_a_word) if inside)
    words = (run.lstrip("+#").strip(_APOSTROPHES) for run in runs)
    return [_SHORT_FORMS.get(word, word) for word in words if word]


def readable(name: str) -> str:
    """An identifier as a phrase; what is already a phrase stays as it is.

    >>> readable("card_arrival"), readable("Family & Relationships")
    ('card arrival', 'Family & Relationships')
    """
    return name.strip() if " " in name.strip() else " ".join(split_name(name)) or name


def content_words(name: str) -> list[str]:
    """
    >>> content_words("Family & Relationships"), content_words("the who")
    (['family', 'relationships'], ['the', 'who'])
    """
    words = list(dict.fromkeys(split_name(name)))
    return [word for word in words if word not in FUNCTION_WORDS] or words or [name.strip()]


def terms(name: str) -> list[str]:
    """What to look up in a graph: pairs of adjacent content words, then each of those words.

    >>> terms("real_estate news")
    ['real estate', 'estate news', 'real', 'estate', 'news']
    """
    content = content_words(name)
    pairs = [pair for pair in pairwise(split_name(name)) if set(pair) <= set(content)]
    return [*map(" ".join, pairs), *content]


def base_forms(word: str) -> list[str]:
    """`word`, then the forms that it may be an English inflection of; not all are words.

    >>> base_forms("sports")
    ['sports', 'sport']
    """
    endings = [
        ("s", ""),
        ("es", ""),
        ("ies", "y"),
        ("ed", ""),
        ("ed", "e"),
        ("ing", ""),
        ("ing", "e"),
    ]
    stems = (word.removesuffix(old) + new for old, new in endings if word.endswith(old))
    return [word, *(stem for stem in stems if len(stem) > 2 and not word.endswith("ss"))]


def _is_in_a_word(character: str) -> bool:
    # Marks count too, or the vowel signs of Indic scripts would split their words.
    return unicodedata.category(character)[0] in "LMN" or character in "+#" + _APOSTROPHES
