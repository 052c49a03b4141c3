"""The parts of a step that a field would show badly. A label stands in the place of each."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gptmagic.language.reference import json_fields
from gptmagic.runtime.attachments import URL, Attachment
from gptmagic.sdk.answering import read_edit
from gptmagic.views.blocks import labelled, text_block
from gptmagic.views.controls import editor
from gptmagic.views.markup import element
from gptmagic.views.thumbnails import thumbnail


@dataclass
class Asides:
    """By label: the `attachments` taken out of texts, and the `texts` taken out of JSON."""

    attachments: dict[str, Attachment] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)

    def without_attachments(self, text: str) -> str:
        return URL.sub(self._label_attachment, text)

    def written(self, arguments: object, indent: int | None = 2) -> str:
        """`arguments` as JSON, without each text, such as code, that would need backslashes."""
        if isinstance(arguments, str):
            if not (fields := json_fields(arguments)):
                return self.without_attachments(arguments)
            arguments = fields
        if isinstance(arguments, dict):
            arguments = {name: self._label_text(name, value) for name, value in arguments.items()}
        return self.without_attachments(json.dumps(arguments, indent=indent, ensure_ascii=False))

    def blocks(self) -> str:
        """What the labels stand for, to read."""
        texts = (labelled(name, text_block(text)) for name, text in self.texts.items())
        return "".join(texts) + self._thumbnails()

    def editors(self, typed: Mapping[str, str]) -> str:
        """What the labels stand for, with a field for each text."""
        fields = (
            editor(_field_name(name), name, typed.get(_field_name(name), text))
            for name, text in self.texts.items()
        )
        return "".join(fields) + self._thumbnails()

    def restored(self, written: str, typed: Mapping[str, str]) -> str:
        """The JSON in `written` without labels. Each text is as it was `typed` in its field."""
        for name, text in self.texts.items():
            edited = read_edit(typed.get(_field_name(name), text), text)
            value = text if edited is None else edited
            written = written.replace(_json(_label(name)), _json(value))
        return self.with_attachments(written)

    def with_attachments(self, text: str) -> str:
        for label, attachment in self.attachments.items():
            text = text.replace(label, attachment.url)
        return text

    def _thumbnails(self) -> str:
        return "".join(
            labelled(label, element("div", thumbnail(attachment)))
            for label, attachment in self.attachments.items()
        )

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


def _field_name(name: str) -> str:
    return f"text {name}"


def _label(name: str) -> str:
    return f"[{name}, below]"


def _json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
