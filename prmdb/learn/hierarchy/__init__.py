"""Hierarchical PRMs: class hierarchies, given or learned, and a CPD for each subclass."""
