"""Coverage-guided fuzzing of everything that reads untrusted text: `python -m fuzz`."""
