"""Findings and the self-contained HTML report."""
