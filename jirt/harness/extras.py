"""The harnesses are optional, so each is looked for only when it is needed."""

import re
from importlib import metadata
from importlib.util import find_spec

# By module: the package, its first version with the hooks, and jirt's extra that installs it.
HARNESSES = {
    "inspect_ai": ("inspect-ai", "0.3.298", "inspect"),
    "lm_eval": ("lm-eval", "0.4.13", "lm-eval"),
}


def require(module: str) -> None:
    package, least, extra = HARNESSES[module]
    remedy = f"run `pip install 'jirt[{extra}]'`"
    if find_spec(module) is None:
        raise ImportError(f"this needs {package}, which is not installed; {remedy}.", name=module)
    if _release(found := metadata.version(package)) < _release(least):
        raise ImportError(f"this needs {package} {least} or later, not {found}; {remedy}.")


def _release(version: str) -> list[int]:
    return [int(x) for x in re.findall(r"\d+", version)[:3]]
