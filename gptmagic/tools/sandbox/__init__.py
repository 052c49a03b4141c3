"""Runs a model's code in confined processes. `worker.py` is the far end of `interpreter.py`."""
