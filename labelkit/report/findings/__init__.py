"""Findings: interpretations of a result with a next step, shared by the report and the terminal."""
