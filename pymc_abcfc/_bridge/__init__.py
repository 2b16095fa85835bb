"""Every use of PyMC's internals, and every difference between its versions."""
