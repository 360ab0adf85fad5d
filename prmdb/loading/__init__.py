"""Files, dumps and other databases, as tables."""
