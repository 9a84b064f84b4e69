"""URL redaction."""

from pcaflow.provenance.urls import redact_url


def test_redacted_url_depends_on_user_but_not_password():
    assert redact_url("https://ann:one@host/t.csv") == redact_url("https://ann:two@host/t.csv")
    assert redact_url("https://ann:one@host/t.csv") != redact_url("https://bob:one@host/t.csv")
