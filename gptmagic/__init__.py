"""Run, watch and steer GPTScript agents in Jupyter cells."""

__version__ = "0.1.0"
