"""Predictive distributions and their scores."""

__all__: list[str] = []
