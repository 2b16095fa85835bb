"""Samplers, and corrections to their draws."""

__all__: list[str] = []
