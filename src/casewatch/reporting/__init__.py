"""A run, shown: in the terminal, as a page, as Markdown and as JUnit XML."""
