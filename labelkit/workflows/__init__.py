"""End-to-end workflows, which read inputs, chain the stages and save the results."""
