"""Plan mode: a model writes one program, the user reads it, and the engine makes its calls."""
