"""Every setting of a fit, as typed values. Light to import: the CLI builds its options from them."""
