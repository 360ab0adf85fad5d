"""Models as versioned tables."""
