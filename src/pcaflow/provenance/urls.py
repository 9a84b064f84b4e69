"""Redact source URLs for display and storage."""

import os
import re
from urllib.parse import urlsplit

from pcaflow.provenance.checksums import compute_json_digest

_TAG_PATTERN = re.compile(r"#private-([0-9a-f]{12})$")


def is_url(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def strip_credentials(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def redact_url(url: str) -> str:
    """Return `url` with its credentials and query, which often contains a token, replaced by a hash tag.

    The tag distinguishes such URLs. It excludes the password, to prevent guessing the password from it.
    """
    if not is_url(url) or _TAG_PATTERN.search(url):
        return url
    parts = urlsplit(url)
    if not parts.query and "@" not in parts.netloc:
        return strip_credentials(url)
    return (
        f"{strip_credentials(url)}#private-"
        f"{compute_json_digest([strip_credentials(url), parts.username, parts.query])[:12]}"
    )


def get_url_variable(redacted_url: str) -> str | None:
    """Return the name of the environment variable with the full URL, or None if nothing was redacted."""
    tag_match = _TAG_PATTERN.search(redacted_url)
    return f"PCAFLOW_ADDRESS_{tag_match[1]}" if tag_match else None


def store_url_in_environment(url: str) -> str:
    """Return the redacted `url`. The full URL is passed in the environment and never written to disk."""
    redacted_url = redact_url(url)
    if redacted_url != url and (variable := get_url_variable(redacted_url)):
        os.environ[variable] = url
    return redacted_url


def get_full_url(redacted_url: str) -> str | None:
    variable = get_url_variable(redacted_url)
    return os.environ.get(variable) if variable else redacted_url
