"""What `init` creates in a project: the kit, the CI jobs, and an example or a suite for the user's own system."""
