"""`improve`: looks for a better agent, and tests it on rows that the search never saw."""
