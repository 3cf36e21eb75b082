"""The settings of the check orphaned-claim, which also gets a key from the section `moves`."""

from typing import Self

from pydantic import Field

from unstuck.audit.claim_use import ClaimSettings
from unstuck.config.settings import DurationOrForever


class ExpirySettings(ClaimSettings):
    keep_for: DurationOrForever = Field(None, description="how long a volume stays set aside")
    _keep_old_for: float | None = None

    @property
    def keep_old_for(self) -> float | None:
        """None if that key is not given, and infinity for `forever`."""
        return self._keep_old_for

    def with_keep_old_for(self, seconds: float | None) -> Self:
        copy = self.model_copy()
        copy._keep_old_for = seconds
        return copy
