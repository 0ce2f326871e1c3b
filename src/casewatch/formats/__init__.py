"""The file formats that people write, each read in one place: strictly, as typed, and with line numbers."""
