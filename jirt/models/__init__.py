"""The statistical models. Pass an instance, or its name, wherever jirt takes a ``model``."""

from jirt.models.rasch import Rasch
from jirt.models.two_pl import TwoPL

__all__ = ["Rasch", "TwoPL"]
