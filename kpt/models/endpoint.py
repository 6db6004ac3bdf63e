"""A model behind an OpenAI-compatible server."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from kpt.errors import InputError
from kpt.models.requests import Request, first_line

KEY_VARIABLE = "KPT_API_KEY"


class EndpointError(OSError):
    """A request failed after its retries."""


@dataclass(frozen=True)
class Endpoint:
    """`url` is the base, such as http://localhost:8000/v1. It can only generate.

    With no `api_key`, the key is read from KPT_API_KEY. OPENAI_API_KEY is sent only to OpenAI.
    `is_chat=False` uses the completions route, for a base model.
    """

    model: str
    url: str
    api_key: str | None = field(default=None, repr=False)
    is_chat: bool = True
    concurrency: int = 4
    retries: int = 3
    timeout: float = 120

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or parts.username
            or parts.query
        ):
            raise InputError(
                f"An endpoint is a plain URL such as http://localhost:8000/v1; put any key in {KEY_VARIABLE}."
            )

    @property
    def identity(self) -> str:
        return f"{self.url} {self.model} {self.is_chat}"

    def generate(
        self, requests: Sequence[Request], max_tokens: int, one_line: bool = True
    ) -> list[str]:
        try:
            import openai
        except ImportError as error:
            raise InputError("An endpoint needs the client; run `pip install openai`.") from error
        is_openai = urlsplit(self.url).hostname == "api.openai.com"
        key = (
            self.api_key
            or os.environ.get(KEY_VARIABLE)
            or (os.environ.get("OPENAI_API_KEY") if is_openai else None)
        )
        client = openai.OpenAI(
            base_url=self.url, api_key=key or "none", max_retries=self.retries, timeout=self.timeout
        )

        def ask(request: Request) -> str:
            settings: Any = {"model": self.model, "max_tokens": max_tokens, "temperature": 0}
            try:
                if self.is_chat:
                    reply: Any = client.chat.completions.create(
                        messages=request.messages(), **settings
                    )
                    choice = reply.choices[0]
                    text = choice.message.content
                else:
                    choice = client.completions.create(
                        prompt=request.text(), stop=["\n"], **settings
                    ).choices[0]
                    text = choice.text
                if not text and choice.finish_reason != "stop":
                    raise EndpointError(
                        f"no answer came, and the reason given is {choice.finish_reason!r}"
                    )
                return (text or "").strip()
            except (
                openai.OpenAIError,
                EndpointError,
                AttributeError,
                LookupError,
                TypeError,
            ) as error:
                # Servers quote a wrong key back, so the cause is neither chained nor left as it is.
                cause = f"{error} {getattr(error, 'body', None) or ''}".strip()
                cause = cause.replace(key, "[key]") if key else cause
                raise EndpointError(f"A request to {self.url} failed: {cause[:300]}") from None

        with client, ThreadPoolExecutor(self.concurrency) as pool:
            return [first_line(text) if one_line else text for text in pool.map(ask, requests)]
