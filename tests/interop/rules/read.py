"""Prints how Python's standard library reads each text in the JSON list on standard input."""

import json
import sys
from email import message_from_string, policy
from email.utils import getaddresses
from urllib.parse import urlsplit


def read_url(text: str) -> dict[str, str | None]:
    parts = urlsplit(text)
    return {"scheme": parts.scheme, "host": parts.hostname, "port": str(parts.port or "")}


def read_email(text: str) -> dict[str, list[str]]:
    header = message_from_string(f"To: {text}\n\n", policy=policy.default)["To"]
    return {
        "addresses": [address.addr_spec for address in header.addresses],
        "domains": [address.domain for address in header.addresses],
        "legacy": [address for _, address in getaddresses([text])],
    }


read = {"url": read_url, "email": read_email}[sys.argv[1]]
json.dump([read(text) for text in json.load(sys.stdin)], sys.stdout)
