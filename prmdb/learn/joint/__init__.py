"""The joint learners: a legal CPD for every attribute."""
