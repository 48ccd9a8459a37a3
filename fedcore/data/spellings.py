"""Which labels are one class in two spellings, and which mean that the class is unknown."""

import re
import unicodedata
from collections.abc import Collection

# What R, pandas, databases and spreadsheets write for a blank. Ids and categories keep them.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N")
UNKNOWN_WORDS = r"unknown|unk|unlabell?ed|undefined|missing|<na>|nan|null|\?+|-+"
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def class_key(spelling: str) -> str:
    """Return what all spellings of a class have in common. True is 1, and false is 0."""
    text = unicodedata.normalize("NFKC", spelling).casefold().rstrip(".")
    text = re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])", "_", text)
    text = re.sub(r"^\+?0*(?=\d+$)", "", text)
    return _TRUTH.get(text, text)


def means_unknown(label: str) -> bool:
    return label in MISSING or bool(re.fullmatch(UNKNOWN_WORDS, label, re.IGNORECASE))


def minus_one_is_a_class(labels: Collection[str]) -> bool:
    """It is so in the pair -1 and 1, and on a scale with other negative numbers."""
    others = set(labels) - {"-1"}
    return set(map(class_key, others)) == {"1"} or any(re.match(r"-\d", name) for name in others)
