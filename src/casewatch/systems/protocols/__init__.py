"""The APIs of model providers, one file each, as pure functions that read requests and replies."""
