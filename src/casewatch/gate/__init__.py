"""Pure functions from results to scores, a comparison and a verdict."""
