"""Run a query, return Arrow."""
