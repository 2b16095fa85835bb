"""Time-series models, each written once with PyMC distributions."""

__all__: list[str] = []
