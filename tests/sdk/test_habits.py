"""What users of GPTScript's own SDKs write works, or is told what to write."""


def test_disable_cache(client, scripted):
    scripted("one", "two")
    client.evaluate("Go.").text()
    assert client.evaluate("Go.", disable_cache=True).text() == "two"
