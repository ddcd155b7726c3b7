"""The question, the key and the chosen option in a row of lm-evaluation-harness."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jirt.io.json_stream import part
from jirt.io.logs.runs import Answer, Logs, Run, digest_of, option_label, with_options
from jirt.io.logs.tools._shuffling import first_labels, relabelled

_LETTER = re.compile(r"\s*\(?([A-Z])\)?\.?\s*")
_QUESTIONS = (
    "question",
    "Question",
    "problem",
    "query",
    "input",
    "sentence",
    "ctx",
    "goal",
    "prompt",
)
_PASSAGES = ("passage", "context", "article", "premise", "hypothesis")
_OPTION_FIELD = re.compile(r"(?:choice|option|op)_?[a-j\d]|[a-j]", re.IGNORECASE)
# What each metric divides an option's log-likelihood by.
_LENGTHS: dict[str, Callable[[str], int]] = {
    "acc": lambda option: 1,
    "acc_norm": len,
    "acc_bytes": lambda option: len(option.encode(errors="replace")),
}

# The chosen option under each metric, the item's metadata, and the options that the row spells out.
Described = tuple[dict[str, str], dict[str, str | None], list[str]]


class _Document(NamedTuple):
    digest: int | None
    labels: dict[str, str]  # of its options in the first log, where those differ
    is_changed: bool  # in a way that neither the digest nor the order of the options shows


def add_row(run: Run, answer: Answer, row: dict[str, Any], delimiter: str, logs: Logs) -> None:
    """Add the answer, with what the row says of its question."""
    choices, facts, options = _describe(row, answer.scores, delimiter, logs.options.text)
    seen, doc_hash = logs.first_seen, str(row.get("doc_hash") or "")
    key = hash((id(run.bank), doc_hash, answer.item, *options))
    if not (doc_hash and (document := seen.get(key))):  # Every subject's log repeats it.
        doc = part(row, "doc", kind=dict)
        document = seen[key] = _document(run, answer.item, doc, doc_hash, options, logs)
    place, item, scores = answer[:3]
    choices = {} if document.is_changed else choices
    answer = Answer(place, item, scores, False, choices, {**answer.facts, **facts}, document.digest)
    run.add(relabelled(answer, document.labels))
    if document.is_changed:
        run.bank.conflicts.setdefault(run.bank.positions[item], run.file)


def question_digest(doc: dict[str, Any], doc_hash: str) -> int | None:
    """The document's hash also changes with the order of its options, or with one more field."""
    if question := _own_question(doc):
        passages = [doc[x] for x in _PASSAGES if x in doc]
        return digest_of(question, passages, sorted(_listed_options(doc)))
    return digest_of(doc_hash) if doc_hash else None


def _document(
    run: Run, item: str, doc: dict[str, Any], doc_hash: str, options: list[str], logs: Logs
) -> _Document:
    listed, digest = _listed_options(doc), question_digest(doc, doc_hash)
    options = options or listed or [str(doc[x]) for x in sorted(filter(_is_option, doc))]
    key, own = hash((id(run.bank), item, digest, *options)), hash(doc_hash)
    is_changed = bool(doc_hash) and logs.first_seen.setdefault(key, own) != own
    return _Document(digest, first_labels(item, options, run.bank.task, logs), is_changed)


def _is_option(name: str) -> bool:
    return len(name) < 9 and bool(_OPTION_FIELD.fullmatch(name))


def _listed_options(doc: dict[str, Any]) -> list[str]:
    listed = doc.get("choices") or doc.get("options")
    return list(map(str, part(listed, kind=list) or part(listed, "text", kind=list)))


def _describe(
    row: dict[str, Any], scores: Mapping[str, Any], delimiter: str, text: bool
) -> Described:
    answers, target = part(row, "filtered_resps", kind=list), str(row.get("target", ""))
    if len(answers) > 1 and isinstance(answers[0], list):
        return _ranked(row, scores, delimiter, text)
    facts: dict[str, str | None] = {}
    if text:
        listed = _listed_options(part(row, "doc", kind=dict))
        facts = {"text": with_options(_question(row), listed), "key": target}
    if not (key := _LETTER.fullmatch(target)):
        return {}, facts, []
    chosen = _LETTER.fullmatch(part(answers, 0, kind=str))
    return dict.fromkeys(scores, chosen[1]) if chosen else {}, facts | {"key": key[1]}, []


def _requests(row: dict[str, Any], position: int) -> list[str]:
    """Each one's context (0) or continuation (1). Before 0.4.3 a request is a list."""
    logged = row.get("arguments")
    if isinstance(logged, dict):
        name = f"arg_{position}"
        return [part(x, name, kind=str) for x in logged.values()]
    return [part(x, position, kind=str) for x in part(logged, kind=list)]


def _own_question(doc: dict[str, Any]) -> str:
    return next((x for x in map(doc.get, _QUESTIONS) if x and isinstance(x, str)), "")


def _question(row: dict[str, Any]) -> str:
    """The document's own wording, since the prompt may start with many examples."""
    own = _own_question(part(row, "doc", kind=dict))
    return own or next(iter(_requests(row, 0)), "")


def _ranked(
    row: dict[str, Any], scores: Mapping[str, Any], delimiter: str, text: bool
) -> Described:
    """A task that compares the options' log-likelihoods."""
    try:
        likelihoods = [float(answer[0]) for answer in row["filtered_resps"]]
    except (LookupError, TypeError, ValueError, OverflowError):
        return {}, {"text": _question(row)} if text else {}, []
    count = len(likelihoods) // (2 if "acc_mutual_info" in scores else 1)
    options = [x.removeprefix(delimiter) for x in _requests(row, 1)[:count]]
    # As in WinoGrande, the options may be the contexts, with one continuation for all.
    are_contexts = len(set(options)) < 2 or len(options) < count
    key = None if are_contexts else _key(str(row.get("target", "")), options)

    choices = {}
    for metric, length in _LENGTHS.items():
        if scores.get(metric) in (0, 1) and (metric == "acc" or not are_contexts):
            values = likelihoods[:count]
            if metric != "acc":
                values = [x / (length(y) or 1) for x, y in zip(values, options, strict=True)]
            best = values.index(max(values))
            # A task may score in its own way, and then this is not what it took for the choice.
            if key is None or (best == key) == scores[metric]:
                choices[metric] = option_label(best)
    facts = {"key": None if key is None else option_label(key)}
    if are_contexts:
        options = [context.rpartition("\n")[2] for context in _requests(row, 0)[:count]]
    elif all(map(_LETTER.fullmatch, options)):
        options = []
    if text:
        shown = options or _listed_options(part(row, "doc", kind=dict))
        facts["text"] = with_options(_question(row), shown)
    return choices, facts, options


def _key(target: str, options: list[str]) -> int | None:
    """The target is an option's position or its text; if it could be either, it is unknown."""
    found = {k for k, option in enumerate(options) if target.strip() in (str(k), option.strip())}
    return found.pop() if len(found) == 1 else None
