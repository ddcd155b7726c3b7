"""The statistical models. Pass an instance, or its name, wherever jirt takes a ``model``."""

from jirt.models.bradley_terry import BradleyTerry
from jirt.models.dualeval import DualEval
from jirt.models.graded import Graded
from jirt.models.irt import FourPL, Rasch, ThreePL, TwoPL
from jirt.models.lego import LegoCM, LegoMB, LegoMM
from jirt.models.psn import PSN

__all__ = [
    "PSN",
    "BradleyTerry",
    "DualEval",
    "FourPL",
    "Graded",
    "LegoCM",
    "LegoMB",
    "LegoMM",
    "Rasch",
    "ThreePL",
    "TwoPL",
]
