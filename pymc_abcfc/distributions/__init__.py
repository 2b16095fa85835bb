"""PyMC distributions that can be simulated but need have no density."""

__all__: list[str] = []
