"""The steps of a run that stand between the engine and the pipeline."""
