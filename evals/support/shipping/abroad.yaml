input: Do you ship to Mexico?
exact: We ship to the United States and Canada only.
