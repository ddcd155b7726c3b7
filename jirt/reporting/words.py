"""The page's words. Its sentences are written of subjects and items, and get their nouns here."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from markupsafe import Markup, escape

from jirt.support.errors import DataError
from jirt.support.text import listed, printable, quoted

# `printable` spells these out, so no name can hold one.
_OPEN, _CLOSE = "\x02", "\x03"
_NAME = re.compile(f"{_OPEN}(.*?){_CLOSE}")
# Users' text: as `named` marks it, or as `quoted` does in the findings of an analysis.
_THEIRS = rf"""{_OPEN}.*?{_CLOSE}|(?<![\w{_CLOSE}])(?P<quote>['"]).*?(?P=quote)(?!\w)"""
_NOUN = re.compile(rf"{_THEIRS}|\b(?P<article>[Aa]n? )?(?P<role>[Ss]ubject|[Ii]tem)(?P<many>s?)\b")
_CLAUSE = re.compile(rf"(?:{_THEIRS}|[^.;]|[.;](?!\s|$))+[.;]?")
# A remedy names an option or a function, or gives an order.
_ORDERS = (
    "add|check|compare|correct|declare|draw|drop|give|leave|name|pass|remove|run|score|see|use"
)
_ADVICE = re.compile(rf"`|\w=|\bjirt\.|\s--\w|^ (or )?(if [^,]*, )?({_ORDERS}) ", re.IGNORECASE)
_COMPUTATION = re.compile(r"R-hat|\bESS\b|NUTS|^(With .*: )?After \d|^The loss ")
_TAKES_AN = re.compile("(?i:(?!uni|us[eu]|eu)[aeiou])|[FHLMNRSX][A-Z]")


def named(name: object) -> str:
    """Users' text inside a sentence."""
    return f"{_OPEN}{printable(name)}{_CLOSE}"


def names(values: Iterable[object], most: int = 3) -> str:
    return listed(values, most, named)


def without_advice(text: str) -> str:
    """What a finding or a warning says, less its remedies, which are for whoever runs jirt."""
    first, *rest = (x[0] for x in _CLAUSE.finditer(printable(text)))
    kept = [x for x in rest if not _ADVICE.search(re.sub(_THEIRS, "", x))]
    ours = re.sub(rf"({_THEIRS})|`| \(\w+=[^)]*\)", lambda x: x[1] or "", first)
    said = "".join([ours, *kept]).strip()
    return re.sub(r";(?= [A-Z]|$)", ".", said)


def plain_warnings(warnings: Iterable[str]) -> list[str]:
    """For the first screen, where those about the computation become one sentence."""
    unsettled = (
        "The computation did not settle, so the figures may be off; Statistics has the details."
    )
    found = (without_advice(x).replace(" the prior", " an assumption") for x in warnings)
    return list(
        dict.fromkeys(
            unsettled if _COMPUTATION.search(re.sub(_THEIRS, "", x)) else x for x in found
        )
    )


class Noun(NamedTuple):
    one: str
    many: str

    @classmethod
    def of(cls, given: str) -> "Noun":
        """From ``"task"``, or ``"person/people"``."""
        one, _, many = (x.strip() for x in printable(given).partition("/"))
        stem = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|z|ch|sh)$", r"\1e", one))
        return cls(one, many or f"{stem}s")


class Words(NamedTuple):
    subject: Noun
    item: Noun

    @classmethod
    def of(cls, nouns: str | Sequence[str] | None, item: str = "question") -> "Words":
        given = ["model", item] if nouns is None else nouns
        given = given.split(",") if isinstance(given, str) else given
        is_pair = isinstance(given, Sequence) and len(given) == 2
        if not is_pair or not all(isinstance(x, str) and Noun.of(x).one for x in given):
            raise DataError(
                f"nouns={quoted(nouns)} must be two singular nouns, for the subjects and for the "
                "items, as in 'agent,task'."
            )
        return cls(*map(Noun.of, given))

    def _reworded(self, text: str) -> str:
        def noun(found: re.Match) -> str:
            if not found["role"]:
                return found[0]
            word = getattr(self, found["role"].lower())[bool(found["many"])]
            if found["article"]:
                word = f"{'an' if _TAKES_AN.match(word) else 'a'} {word}"
            return word[0].upper() + word[1:] if found[0][0].isupper() else word

        return _NOUN.sub(noun, text)

    def text(self, text: str) -> str:
        return _NAME.sub(r"\1", self._reworded(text))

    def html(self, text: str) -> Markup:
        return Markup(_NAME.sub(r"<bdi>\1</bdi>", str(escape(self._reworded(text)))))
