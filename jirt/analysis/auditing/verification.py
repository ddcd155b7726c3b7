"""Ask the user's own judge about suspects, so that its failures lose nothing."""

from collections.abc import Callable

import pandas as pd

from jirt.support.progress import stage
from jirt.support.text import counted, encodable, printable

Judge = Callable[[pd.Series], object]

_MOST_FAILURES_IN_A_ROW = 5


def consult(judge: Judge, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The columns ``verification`` and ``verification_error`` for these rows, and any warnings."""
    columns = ["verification", "verification_error"]
    found, streak, stop = pd.DataFrame(None, rows.index, columns, dtype=object), 0, None
    with stage("Asking the judge", len(rows)) as advance:
        for item, row in rows.iterrows():
            try:
                answer, streak = judge(row), 0
                found.loc[item, columns[0]] = None if answer is None else encodable(str(answer))
            except KeyboardInterrupt:
                stop = "it was interrupted"
                break
            except Exception as error:
                found.loc[item, columns[1]] = encodable(f"{type(error).__name__}: {error}")
                if (streak := streak + 1) == _MOST_FAILURES_IN_A_ROW:
                    stop = f"it failed {streak} times in a row"
                    break
            advance()
    errors, warnings = found[columns[1]].dropna(), []
    if len(errors):
        warnings.append(
            f"verify failed on {counted(len(errors), 'item')}, first with "
            f"{printable(errors.iloc[0])}; see the column verification_error."
        )
    if stop:
        warnings.append(f"verify was asked no more after {stop}; its answers so far are kept.")
    return found, warnings
