"""Ground networks and their posteriors."""
