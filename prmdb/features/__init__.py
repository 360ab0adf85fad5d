"""Slot chains, aggregates, their SQL and their counts."""
