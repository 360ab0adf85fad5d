"""Calibrated probabilities, with reasons, for any column of a relational database."""
