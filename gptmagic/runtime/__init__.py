"""The engine's thread, the user's thread, processes, files and masking, on every platform."""
