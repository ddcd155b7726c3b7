"""What each verdict means. A section that gives a verdict takes its definition from here."""

from collections.abc import Iterable

from jirt.analysis.auditing.item_audit import MISKEYED
from jirt.analysis.changes import OWN, RECALIBRATED, STEADY
from jirt.analysis.pairs import Pairs
from jirt.analysis.verdicts.pairing import BETTER, EQUIVALENT, UNDECIDED, WORSE
from jirt.support.text import percent

LEVEL, BEHIND = "level", "behind"
MISGRADED, UPSET = "likely misgraded", "reversed"
LEAK, ERRATIC, RELATED = "signs of a leak", "erratic", "related"
FRONTIER, EXTRAPOLATED, DRIFTED = "on the frontier", "extrapolated", "drifted"

_BACKWARDS = "Stronger subjects do worse on it than weaker ones"
_CHANCE = "by more than luck in the choice of items would explain"
_MEANINGS = {
    MISKEYED: f"{_BACKWARDS}, so it may have a wrong key. Only reading it can tell.",
    MISGRADED: f"{_BACKWARDS}, so it may be scored wrongly. Only reading it can tell.",
    UPSET: f"{_BACKWARDS}. Read how it was judged.",
    "unsolved": "Hardly any subject gets anywhere with it, even among the strongest.",
    "saturated": "The stronger subjects all do about as well on it as can be, so it no longer "
    "separates them.",
    "noisy": "Its results have little to do with how strong a subject is.",
    "redundant": "Its results repeat those of another item.",
    "informative": "Stronger subjects clearly do better on it.",
    "unclear": "The results do not settle what kind of item it is.",
    LEAK: "It does well on items that should be far too hard, more often than subjects of its "
    "strength do. Guessing or special training can do that too, so this is a reason to look, and "
    "no proof. A leak that most subjects share raises no flag.",
    ERRATIC: "It misses easy items while getting hard ones, as when a run has trouble with its "
    "prompts, length limit or parsing.",
    RELATED: "It makes the same unexpected mistakes as its nearest, beyond chance. Shared training "
    "data, prompts or scaffolds do that too, so it proves no descent.",
    FRONTIER: "No other subject scores as well for as little.",
    EXTRAPOLATED: "It lies beyond the lengths that were tested.",
    OWN: "It moved by over half the standard error of its ability, mostly through new results of "
    "its own.",
    RECALIBRATED: "It moved by over half the standard error of its ability, mostly because others' "
    "results changed what is known of the items.",
    STEADY: "It moved by under half the standard error of its ability, though newcomers may have "
    "changed its rank.",
    DRIFTED: "The new results on it are clearly better or worse than the earlier ones predict, as "
    "when it has leaked or its grading has changed.",
    BETTER: f"It is ahead of the baseline, {_CHANCE}.",
    WORSE: f"It is behind the baseline, {_CHANCE}.",
    EQUIVALENT: "Any difference from the baseline is within the margin, and too small to matter.",
    UNDECIDED: "The difference may be luck in the choice of items. That does not make them equal.",
}
_ADJUSTED = {"bonferroni": "Bonferroni", "holm": "Holm", "fdr": "false discovery rate"}


def meanings(verdicts: Iterable[str]) -> dict[str, str]:
    present = set(verdicts)
    return {name: text for name, text in _MEANINGS.items() if name in present}


def of_pairs(pairs: Pairs) -> dict[str, str]:
    """What `jirt.rank` asks of a pair, under this ranking's options."""
    basis = {"both": "in score and in ability alike", "score": "in score", "ability": "in ability"}
    test = f"its {percent(pairs.prob)} interval leaves out 0, {basis[pairs.by]}"
    if pairs.adjust:
        test += f", with room for the number of pairs compared ({_ADJUSTED[pairs.adjust]})"
    ability = (
        "A score in which the most telling items count for more: those that best "
        "separate strong from weak."
    )
    if pairs.scores is None:
        ability = "A rating that allows for the strength of the rivals that each subject met."
    terms = {
        LEVEL: "The two cannot be told apart: the gap may be luck. That does not make them equal.",
        f"ahead, {BEHIND}": f"The gap is real, so the two can be told apart: {test}.",
    }
    return terms if pairs.by == "score" else terms | {"ability": ability}


def against_interval(pairs: Pairs, is_apart: bool) -> str:
    """Why a verdict is not what the interval beside it would give."""
    weighed = "when the most telling items count for more"
    if is_apart:
        return f"The scores alone do not show it, but it is clear {weighed}."
    reasons = [] if pairs.by == "score" or pairs.scores is None else [weighed]
    reasons += ["when room is left for the many pairs compared"] * bool(pairs.adjust)
    if not reasons:  # The interval on the page is rounded.
        return "It is a close call."
    return (
        f"The interval alone would call the gap real, but it is not clear {' and '.join(reasons)}."
    )
