"""Statistics that stand for a data set when it is compared with simulations."""

__all__: list[str] = []
