"""Conditional logits and their mixtures."""
