"""Classes, references, attributes and domains."""
