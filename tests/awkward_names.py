"""A fit whose ids would be markup, mathematics or formulas if anything took them for such."""

import pandas as pd

import jirt

NAMES = [
    "<img src=x onerror=alert(1)>",
    "</script><script>alert(2)</script>",
    r"$\frac{1}$ for $5",
    "[bold red]loud[/]",
    "通义千问 72B",
    "{{ 7 * 7 }} & &amp;",
    '=SUM(1,"2")#+%',
]


def with_awkward_names(data, truth):
    """The strongest subjects, the first items and a column of metadata have the names."""
    best = truth["ability"].to_series().nlargest(len(NAMES)).index
    rows, columns = (dict(zip(x, NAMES, strict=False)) for x in (best, data.items))
    data = jirt.Responses.from_wide(data.to_wide().rename(index=rows, columns=columns))
    about = pd.DataFrame({NAMES[1]: [NAMES[0], NAMES[2]] * 15, NAMES[2]: range(30)}, data.subjects)
    topics = pd.DataFrame({"topic": NAMES[:4] * 25}, data.items)
    return jirt.fit(data.annotate(subjects=about, items=topics))
