"""Setting what the gate compares with: the baseline and the threshold."""
