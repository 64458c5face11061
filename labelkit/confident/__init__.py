"""Confident learning: which given labels are wrong, and what to do about them."""
