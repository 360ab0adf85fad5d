"""The conditional learner: one CPD, free to use any feature."""
