"""Learners: each turns tables into a fitted model."""
