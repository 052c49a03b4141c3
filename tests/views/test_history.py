from gptmagic.engine.state import Frame, Outcome, SubCall
from gptmagic.models.messages import Message, Text
from gptmagic.runtime.masking import MASK, Secrets
from gptmagic.views.history import earlier_turns


def messages(*said):
    return tuple(Message(role, (Text(text),)) for role, text in said)


def test_a_saved_chat_shows_only_what_the_user_said_and_saw():
    handed_over = messages(("user", '{"topic": "tides"}'), ("assistant", "High at six."))
    inner = SubCall("1", "tides", Outcome("High at six.", Frame("tides", "", handed_over)))
    own = messages(
        ("user", "My key is hunter2-correct-horse"),
        ("assistant", "Rude."),
        ("user", "That answer was refused: be polite\nTry again."),
        ("assistant", "Thank you."),
        ("user", "And the tide?"),
    )
    (secrets := Secrets()).add("hunter2-correct-horse")
    views = earlier_turns(Frame("pilot", "", own, (inner,)), secrets, with_last_answer=True)
    assert [view.text() for view in views] == [
        f"You: My key is {MASK}\n\npilot: Thank you.",
        "You: And the tide?\n\ntides: High at six.",
    ]
