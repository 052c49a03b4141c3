"""The parts of a step that a field would show badly. A label stands in the place of each."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gptmagic.runtime.attachments import URL, Attachment
from gptmagic.sdk.answering import read_edit


@dataclass
class Asides:
    """By label: the `attachments` taken out of texts, and the `texts` taken out of JSON."""

    attachments: dict[str, Attachment] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)

    def without_attachments(self, text: str) -> str:
        return URL.sub(self._label_attachment, text)

    def without_texts(self, arguments: Mapping[str, object]) -> dict[str, object]:
        """Takes out each text, such as code, that JSON would write with backslashes."""
        return {name: self._label_text(name, value) for name, value in arguments.items()}

    def with_texts(self, written: str, typed: Mapping[str, str]) -> str:
        """The JSON in `written`, with what was `typed` for each text in place of its label."""
        for name, text in self.texts.items():
            edited = read_edit(typed[field_name(name)], text)
            value = text if edited is None else edited
            written = written.replace(_json(_label(name)), _json(value))
        return written

    def with_attachments(self, text: str) -> str:
        for label, attachment in self.attachments.items():
            text = text.replace(label, attachment.url)
        return text

    def _label_attachment(self, url: re.Match[str]) -> str:
        new = Attachment.matched(url)
        numbered = f"[{new.kind} {len(self.attachments) + 1}, {new.label.rpartition(', ')[2]}"
        label = next((k for k, known in self.attachments.items() if known == new), numbered)
        self.attachments[label] = new
        return label

    def _label_text(self, name: str, value: object) -> object:
        if not isinstance(value, str) or "\\" not in _json(value):
            return value
        if name in self.texts:  # a reply may make several calls
            name = f"{name} {len(self.texts) + 1}"
        self.texts[name] = self.without_attachments(value)
        return _label(name)


def field_name(name: str) -> str:
    """That of the field in which the text of this `name` is edited."""
    return f"text {name}"


def _label(name: str) -> str:
    return f"[{name}, below]"


def _json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
