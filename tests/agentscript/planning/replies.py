def planning(code, words="Look it up."):
    return f"{words}\n```js\n{code}\n```\nHope that helps!"


def told(model, request=0):
    """All the text of one request."""
    return "\n".join(message["content"] for message in model.requests[request]["messages"])
