"""Fitters that are neural networks: what they see, the mocks they learn from, and their files."""
