"""What is done with flagged labels: policies, and their validation on held-out rows."""
