"""What a server's tool returns, as the text that a model reads."""

from mcp import types

from gptmagic.errors import ToolError
from gptmagic.language.reference import compact_json
from gptmagic.models.messages import split_images
from gptmagic.tools.base import Invocation


def present(result: types.CallToolResult, call: Invocation) -> str:
    """The result's text, then a `data:` line for each image, which the trace shows too."""
    texts, images = [], []
    for block in result.content:
        part = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(part, types.TextContent | types.TextResourceContents):
            texts.append(part.text)
        elif isinstance(part, types.ResourceLink):
            texts.append(f"{part.name}: {part.uri}")
        else:
            data = part.blob if isinstance(part, types.BlobResourceContents) else part.data
            data = "".join(data.split())
            if part.mime_type and split_images(line := f"data:{part.mime_type};base64,{data}")[1]:
                images.append(line)
                call.display({part.mime_type: data})
            else:
                texts.append(f"[{part.mime_type or 'binary'} content, which cannot be shown]")
    if not texts and result.structured_content is not None:
        texts.append(compact_json(result.structured_content))
    if result.is_error:
        raise ToolError("\n".join(texts) or f"{call.tool.name} failed, and gave no reason.")
    return "\n".join([*texts, *images])
