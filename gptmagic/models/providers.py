"""The providers that can be named, as in `NAME from ollama`."""

from dataclasses import dataclass
from typing import Literal

ProtocolName = Literal["chat", "responses", "anthropic", "google"]


@dataclass(frozen=True)
class Provider:
    """How to reach one provider. Of several variables, the first that is set counts."""

    name: str
    title: str
    origin: str  # empty where each customer has an address of their own
    path: str  # where it serves OpenAI's API
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    default_model: str = ""
    protocol: ProtocolName = "chat"
    is_hosted: bool = True  # as opposed to a server of the user's own, which needs no key
    reports_cost: bool = False  # with each reply


# Addresses and variables are those of each provider's own client or, failing that, of
# pydantic-ai-slim 2.82 (`providers/`) and litellm 1.114. The default models of Anthropic and Google
# are those that their own docs start with, and OpenRouter's is its router. The others are from
# pydantic-ai's list of current ones (`models/_known_model_names.py`).
# fmt: off
_TABLE = (
    Provider("openai", "OpenAI", "https://api.openai.com", "/v1",
             ("OPENAI_BASE_URL",), ("OPENAI_API_KEY",), "gpt-6.2-sol", "responses"),
    Provider("azure", "Azure OpenAI", "", "/openai/v1",
             ("AZURE_OPENAI_ENDPOINT",), ("AZURE_OPENAI_API_KEY",)),
    Provider("anthropic", "Anthropic", "https://api.anthropic.com", "/v1",
             ("ANTHROPIC_BASE_URL",), ("ANTHROPIC_API_KEY",), "claude-opus-5-5", "anthropic"),
    Provider("google", "Google", "https://generativelanguage.googleapis.com", "/v1beta/openai",
             ("GOOGLE_GEMINI_BASE_URL",), ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
             "gemini-3.8-flash", "google"),
    Provider("openrouter", "OpenRouter", "https://openrouter.ai", "/api/v1",
             ("OPENROUTER_BASE_URL",), ("OPENROUTER_API_KEY",), "openrouter/auto",
             reports_cost=True),
    Provider("groq", "Groq", "https://api.groq.com", "/openai/v1",
             ("GROQ_BASE_URL",), ("GROQ_API_KEY",), "openai/gpt-oss-120b"),
    Provider("mistral", "Mistral", "https://api.mistral.ai", "/v1",
             ("MISTRAL_BASE_URL",), ("MISTRAL_API_KEY",), "mistral-medium-latest"),
    Provider("deepseek", "DeepSeek", "https://api.deepseek.com", "/v1",
             ("DEEPSEEK_BASE_URL",), ("DEEPSEEK_API_KEY",), "deepseek-flash"),
    Provider("ollama", "Ollama", "http://localhost:11434", "/v1",
             ("OLLAMA_BASE_URL", "OLLAMA_HOST"), ("OLLAMA_API_KEY",), is_hosted=False),
    Provider("lmstudio", "LM Studio", "http://localhost:1234", "/v1",
             ("LMSTUDIO_BASE_URL", "LM_STUDIO_API_BASE"), ("LMSTUDIO_API_KEY", "LM_STUDIO_API_KEY"),
             is_hosted=False),
)
# fmt: on

PROVIDERS = {provider.name: provider for provider in _TABLE}
OPENAI = PROVIDERS["openai"]
