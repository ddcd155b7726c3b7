"""The statistical models. Pass an instance, or its name, wherever jirt takes a ``model``."""

from jirt.models.bradley_terry import BradleyTerry
from jirt.models.dualeval import DualEval
from jirt.models.four_pl import FourPL
from jirt.models.graded import Graded
from jirt.models.lego import LegoCM, LegoMB, LegoMM
from jirt.models.psn import PSN
from jirt.models.rasch import Rasch
from jirt.models.three_pl import ThreePL
from jirt.models.two_pl import TwoPL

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
