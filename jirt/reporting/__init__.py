"""The report: one page that answers every question of a fit."""
