"""The report's section on the covariates in the model."""

from jirt.models.covariates import ROLES
from jirt.posterior.result import Posterior, view_of
from jirt.posterior.review import explained
from jirt.reporting.blocks import Section, tabulated

_MOST_EFFECTS = 40
_COLUMNS = ["mean", "lower", "upper"]
_MEANINGS = {"subject": ("ability", "abler"), "item": ("the items' difficulty", "harder")}


def covariates(post: Posterior, prob: float) -> Section | None:
    tables = []
    for role in (x for x in ROLES if f"{x}_effect" in view_of(post).names):
        shares = post.summary(f"{role}_variance_explained", prob=prob)[_COLUMNS]
        effects, (what, way) = post.summary(f"{role}_effect", prob=prob), _MEANINGS[role]
        clearest = (effects["mean"].abs() / effects["sd"]).sort_values(ascending=False).index
        caption = f"Effects on the {role}s, the clearest first; positive means {way}"
        tables += [
            tabulated(f"Shares of the variance in {what}", shares, most=_MOST_EFFECTS),
            tabulated(caption, effects.loc[clearest, _COLUMNS], most=_MOST_EFFECTS),
        ]
    sentences = [f"The {x}." for x in explained(view_of(post).record.pooled(), prob)]
    return Section("Covariates in the model", sentences, [], tables) if tables else None
