"""Validate the RO-Crate in the directory `sys.argv[1]` offline, and print the issues as JSON.

`sys.argv[2]` is a copy of the RO-Crate JSON-LD context. The script runs in the validator's own environment.
"""

import json
import sys
from pathlib import Path

from requests_cache import CachedRequest, CachedResponse, CachedSession
from rocrate_validator.models import Severity, ValidationSettings
from rocrate_validator.services import validate

CACHE_PATH = Path("http_cache").absolute()


def cache_json_ld_context(context_path):
    """Store the JSON-LD context, which offline mode reads from the HTTP cache."""
    content = context_path.read_bytes()
    url = json.loads(content)["@id"]
    response = CachedResponse(
        content=content,
        status_code=200,
        url=url,
        headers={"Content-Type": "application/ld+json"},
        request=CachedRequest(method="GET", url=url),
    )
    with CachedSession(str(CACHE_PATH)) as session:
        session.cache.save_response(response)


def reject_network_access(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(f"The validator must stay offline, but called {event}{arguments}.")


def main():
    sys.addaudithook(reject_network_access)
    cache_json_ld_context(Path(sys.argv[2]))
    settings = ValidationSettings(
        rocrate_uri=sys.argv[1],
        profile_identifier="workflow-run-crate-0.6",
        requirement_severity=Severity.REQUIRED,
        offline=True,
        cache_path=CACHE_PATH,
    )
    result = validate(settings)
    assert result.executed_checks
    print(json.dumps([f"{issue.violatingEntity}: {issue.message}" for issue in result.get_issues()]))


if __name__ == "__main__":
    main()
