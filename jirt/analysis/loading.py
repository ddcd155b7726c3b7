"""`load`: whatever jirt saved."""

from pathlib import Path
from typing import Any

from jirt.analysis.scoring.fingerprints import from_saved
from jirt.analysis.scoring.subsets import load_subset
from jirt.posterior import storage
from jirt.posterior.result import Posterior
from jirt.support.errors import located
from jirt.support.files import PathLike


def load(path: PathLike) -> Any:
    """Open a saved fit, subset or fingerprint, from this version of jirt or an earlier one."""
    try:
        with Path(path).expanduser().open("rb") as file:
            is_document = b'"jirt_format"' in file.read(64)
    except OSError:
        is_document = False  # and the reader of fits says what is wrong
    if is_document:
        return load_subset(path)
    post = Posterior(storage.load(path))
    with located(path):
        return from_saved(post) if "fingerprint" in post.provenance else post
