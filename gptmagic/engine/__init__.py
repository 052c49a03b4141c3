"""One call from start to finish: filters, context, the model loop, chat and approval."""
