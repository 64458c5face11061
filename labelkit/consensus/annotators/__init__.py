"""Assessment of annotators: quality, verdicts, copying, durations and trend."""
