"""CPDs and the terms that they sum."""
