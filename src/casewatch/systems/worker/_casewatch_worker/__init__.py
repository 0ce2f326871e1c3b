"""A worker's code, under a name that cannot hide a module of the application's. Standard library only."""
