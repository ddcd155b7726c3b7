"""The table of sums and trials that runs go into, and what a rerun does to it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.choices import NO_CHOICE, Choices, code_type, commonest
from jirt.data.ids import unique_ids
from jirt.data.item_columns import are_clusters
from jirt.data.long_scores import worst_score
from jirt.data.parts import Parts
from jirt.data.questions import from_source
from jirt.data.records import ERRORED, UNSCORED, as_records
from jirt.data.sampling import CLUSTER
from jirt.io.logs.identity import differences, grouped
from jirt.io.logs.runs import Bank, Logs, Run, Scores
from jirt.support.errors import DataError, warn
from jirt.support.limits import check_cells
from jirt.support.text import counted, encodable, listed, quoted


class RunTable:
    """Dense sums and trials, as subjects by items, into which the runs go in order of time."""

    def __init__(
        self,
        logs: Logs,
        runs: list[Run],
        metrics: dict[int, list[str]],
        directions: dict[tuple[int, str], bool],
    ) -> None:
        self.directions = directions
        self.options, self.labels, self.metrics = logs.options, list(logs.labels), metrics
        self.banks = [x[0].bank for x in grouped(runs, lambda run: id(run.bank)).values()]
        sizes = [len(bank.positions) for bank in self.banks]
        self.starts = dict(zip(map(id, self.banks), np.cumsum([0, *sizes]), strict=False))
        self.subjects = {x: k for k, x in enumerate(dict.fromkeys(run.subject for run in runs))}
        # Where each task has one metric, they share a layer, whatever their names.
        self.layered = any(len(names) > 1 for names in metrics.values())
        names = [x for y in metrics.values() for x in y] if self.layered else [None]
        shape = len(self.subjects), sum(sizes)
        check_cells(shape[0], shape[1] * len(set(names)), "subjects x items")
        self.layers: dict[str | None, Any] = {
            x: (np.zeros(shape), np.zeros(shape, np.uint32)) for x in dict.fromkeys(names)
        }
        self.choices = np.full(shape, NO_CHOICE, code_type(self.labels))
        self.listed = np.zeros(shape[1], bool)
        self.added: list[Run] = []
        self.counts: Counter[str] = Counter()
        # Where one run stands for a cell, its number in `added`, from 1.
        self.source = (
            np.zeros(shape, np.int32) if self.options.overlap in ("first", "last") else None
        )

    def add(self, run: Run) -> None:
        start, subject = self.starts[id(run.bank)], self.subjects[run.subject]
        own = np.s_[subject, start : start + len(run.bank.positions)]
        self.listed[own[1]][np.concatenate([run.answered, run.errored]).astype(int)] = True
        rule, overlap = self.options.errors or run.errors, self.options.overlap
        self.counts[rule] += len(run.errored)
        for number, metric in enumerate(self.metrics[id(run.bank)]):
            scores = run.scores.get(metric) or Scores()
            totals, trials = (x[own] for x in self.layers[metric if self.layered else None])
            new_totals, new_trials = (
                np.bincount(np.asarray(scores.positions), np.asarray(x), len(totals))
                for x in (scores.totals, scores.trials)
            )
            repeats = len(scores.positions) - int(np.count_nonzero(new_trials))
            if rule == "wrong" and run.errored:
                errored = np.bincount(np.asarray(run.errored), minlength=len(totals))
                means = np.divide(scores.totals, scores.trials)
                worst = worst_score(means, self.directions[id(run.bank), metric])
                new_totals, new_trials = new_totals + worst * errored, new_trials + errored
            if (shared := (trials > 0) & (new_trials > 0)).any():
                self._check_rerun(
                    run, shared, shared & (totals * new_trials != new_totals * trials)
                )
            if overlap == "last":
                totals[shared] = trials[shared] = 0
            taken = ~shared if overlap == "first" else np.ones_like(shared)
            totals += new_totals * taken
            trials += (new_trials * taken).astype(np.uint32)
            if number == 0:
                self._add_choices(self.choices[own], scores, shared)
                if self.source is not None:
                    self.source[own][taken & (new_trials > 0)] = len(self.added) + 1
                unscored = int(run.unscored(scores).sum())
                self.counts.update(repeats=repeats, unscored=unscored, shared=int(shared.sum()))
        self.added.append(run)

    def _add_choices(self, choices: np.ndarray, scores: Scores, shared: np.ndarray) -> None:
        if self.options.overlap == "last":
            choices[shared] = NO_CHOICE
        cells, codes = commonest(np.asarray(scores.positions), np.asarray(scores.choices))
        free = (choices[cells] == NO_CHOICE) & ~(shared[cells] & (self.options.overlap == "first"))
        choices[cells[free]] = codes[free]

    def _unscored(self, run: Run) -> np.ndarray:
        """The position of each sample without a score."""
        first = next((run.scores.get(x) for x in self.metrics[id(run.bank)]), None) or Scores()
        return np.repeat(np.arange(len(run.bank.positions)), run.unscored(first))

    def _check_rerun(self, run: Run, shared: np.ndarray, differs: np.ndarray) -> None:
        overlap = self.options.overlap
        for earlier in self.added:
            if earlier.bank is not run.bank or earlier.subject != run.subject:
                continue
            both = np.concatenate([earlier.answered, earlier.errored]).astype(int)
            if not len(both := np.unique(both[shared[both]])):
                continue
            differing = differences([earlier.settings, run.settings])
            fault = (
                f"{run.file} runs {quoted(run.subject)} again on {counted(len(both), 'item')} of "
                f"{earlier.file}{f', with a different {listed(differing)}' if differing else ''}"
            )
            if overlap is None:
                raise DataError(
                    f"{fault}; set `overlap` (--overlap) to 'last' or 'first' to keep one run, or "
                    "to 'trials' to count both, or leave one out."
                )
            if overlap == "trials":
                if changed := [k for k in both if earlier.changed.get(k) != run.changed.get(k)]:
                    raise DataError(
                        f"{fault}, but {quoted(self._ids(run.bank)[changed[0]])} is another "
                        "question there, and so no further trial; leave one run out."
                    )
            elif earlier.stamp in ("", run.stamp) and differs[both].any():
                raise DataError(
                    f"{fault}, and no time in the logs tells which is the {overlap}; leave one "
                    "out, or count both with overlap='trials'."
                )

    def notes(self) -> Iterator[str]:
        counts, overlap = self.counts, self.options.overlap
        if counts["repeats"]:
            yield f"{counted(counts['repeats'], 'repeated sample')} merged as further trials"
        if counts["shared"]:
            fate = (
                "merged as further trials" if overlap == "trials" else f"taken from the {overlap}"
            )
            yield f"{counted(counts['shared'], 'rerun cell')} {fate}"
        for rule, other in (("missing", "wrong"), ("wrong", "missing")):
            if counts[rule]:
                hint = f"; errors='{other}' changes that" if self.options.errors is None else ""
                yield f"{counted(counts[rule], 'errored sample')} counted as {rule}{hint}"
        if counts["unscored"]:
            yield f"{counted(counts['unscored'], 'unscored sample')} counted as missing"
        if conflicts := [(x, k, file) for x in self.banks for k, file in x.conflicts.items()]:
            bank, position, file = conflicts[0]
            doubt = (
                f"{counted(len(conflicts), 'item')} with a different question in different logs, "
                f"first {quoted(self._ids(bank)[position])} in {file}"
            )
            warn(
                f"{doubt}. If the data set was changed or reordered, the subjects' answers are not "
                "comparable. If only the options were shuffled, the scores are, and the choices "
                "that differ are left out.",
                UserWarning,
            )
            yield doubt

    def _ids(self, bank: Bank) -> list[str]:
        # Harnesses number the items of one benchmark differently.
        is_shared = sum(other.task == bank.task for other in self.banks) > 1
        prefix = (f"{bank.harness}/" if is_shared else "") + (f"{bank.task}/" if bank.task else "")
        return [prefix + name for name in bank.positions]

    def parts(self) -> Parts:
        kept = slice(None) if self.listed.all() else self.listed
        layers = {
            name and encodable(name): Cells.from_totals(*(x[:, kept].T for x in layer))
            for name, layer in self.layers.items()
        }
        items = pd.concat(map(self._describe, self.banks))[self.listed]
        items.index = unique_ids(items.index, "item", lambda k: f"item {k + 1} of the logs")
        subjects = pd.DataFrame(index=pd.Index(list(self.subjects), name="subject"))
        choices = Choices.of(self.choices[:, kept].T, self.labels)
        parts = Parts(next(iter(layers.values())), subjects, items, choices=choices)
        parts = parts._replace(records=self._records(), questions=self._questions())
        if self.layered:
            return parts._replace(items=items.drop(columns="metric")).with_layers(layers)
        if len(names := items["metric"].dropna().unique()) == 1:
            return parts._replace(items=items.drop(columns="metric"), metric=names[0])
        return parts

    def _records(self) -> dict[str, Cells]:
        place, width = self.listed.cumsum() - 1, len(self.subjects)
        pieces = defaultdict(list)
        for number, run in enumerate(self.added, start=1):
            subject, start = self.subjects[run.subject], self.starts[id(run.bank)]
            blanks: dict[str, Any] = {ERRORED: run.errored, UNSCORED: self._unscored(run)}
            own = {k: (x, np.ones(len(x))) for k, x in blanks.items()}
            for name, (positions, amounts) in (own | run.usage).items():
                item, kept = start + np.asarray(positions, np.int64), np.s_[:]
                if self.source is not None:
                    kept = np.isin(self.source[subject, item], (0, number))  # type: ignore[assignment]
                pieces[name].append(
                    (place[item[kept]] * width + subject, np.asarray(amounts)[kept])
                )
        entries: Any = {
            k: tuple(map(np.concatenate, zip(*x, strict=True))) for k, x in pieces.items()
        }
        return as_records(entries, (int(self.listed.sum()), width))

    def _questions(self) -> np.ndarray | None:
        own = (
            from_source(x.harness, [x.digests.get(k, 0) for k in range(len(x.positions))])
            for x in self.banks
        )
        return digests if (digests := np.concatenate(list(own))[self.listed]).any() else None

    def _describe(self, bank: Bank) -> pd.DataFrame:
        size, metrics = len(bank.positions), self.metrics[id(bank)]
        columns: dict[str, object] = {"benchmark": bank.benchmark} if bank.benchmark else {}
        columns["metric"] = encodable(metrics[0]) if metrics else None
        facts = dict(bank.facts)
        if keys := self._keys_from_right_answers(bank, metrics) | facts.get("key", {}):
            facts["key"] = keys
        columns |= {name: list(map(x.get, range(size))) for name, x in facts.items() if x}
        frame = pd.DataFrame(columns, index=self._ids(bank))
        labels = frame.get(CLUSTER, pd.Series([]))
        is_named = bank.declares_clusters or self.options.cluster == CLUSTER
        is_kept = labels.nunique() > 1 if is_named else are_clusters(labels)
        return frame if is_kept else frame.drop(columns=CLUSTER, errors="ignore")

    def _keys_from_right_answers(self, bank: Bank, metrics: list[str]) -> dict[int, str]:
        """For the logs that give no key as an option."""
        if not metrics:
            return {}
        own = np.s_[:, self.starts[id(bank)] : self.starts[id(bank)] + len(bank.positions)]
        totals, trials = (x[own] for x in self.layers[metrics[0] if self.layered else None])
        codes = np.where(totals == trials, self.choices[own], NO_CHOICE).max(0)
        return {int(k): self.labels[codes[k]] for k in np.flatnonzero(codes != NO_CHOICE)}
