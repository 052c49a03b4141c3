"""Scores agents on rows, and says how far the scores can be believed."""
