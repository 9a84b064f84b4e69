"""The platform signature that each job records."""

import os

from pcaflow.provenance import platform_signature


def test_signature_tolerates_missing_libc_version(monkeypatch):
    def raise_invalid_argument(_):
        raise OSError(22, "Invalid argument")  # as musl does

    monkeypatch.setattr(os, "confstr", raise_invalid_argument)
    assert platform_signature.get_platform_signature.__wrapped__().startswith(os.uname().sysname)
