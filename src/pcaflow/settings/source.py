"""Settings for fetching the source and splitting it into shards."""

from typing import Annotated

from pydantic import AfterValidator, Field

from pcaflow.settings.base import PRESERVE_INTEGER, Boolean, Expected, NonEmptyText, SettingsModel

Url = Annotated[str, Field(pattern="^https?://")]
SourceLocation = Annotated[
    NonEmptyText | Annotated[list[Url], Field(min_length=1)], Expected("a path, a glob, a URL or a list of URLs")
]
Sha256 = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$"), AfterValidator(lambda digest: digest.lower())]


class SourceSettings(SettingsModel):
    sha256: Annotated[Sha256 | None, Expected("64 hexadecimal digits")] = Field(
        default=None, description="The checksum that the source must have."
    )
    synthetic: Boolean = Field(default=False, description="Whether to mark every output as synthetic data.")
    license: Annotated[str | None, Expected("a license's name or URL")] = Field(
        default=None, description="The license of the data, for the RO-Crate."
    )
    shard_mb: Annotated[float, Field(gt=0), PRESERVE_INTEGER, Expected("a size above 0")] = Field(
        default=256, description="The size of a shard, in MiB."
    )
