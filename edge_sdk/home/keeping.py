"""Makes a lesson's kept pictures, within the home's cap."""

from edge_sdk.errors import Notice
from edge_sdk.images.kept import KEPT_SIDE, SMALL_KEPT_SIDE, shrink_to_keep
from edge_sdk.images.views import Picture
from edge_sdk.store import Store


class Keeping:
    """It counts what it has made, since that is stored only later."""

    def __init__(self, store: Store) -> None:
        with store.reading():
            settings, self._held = store.settings.get(), store.state.get().picture_bytes
        self.is_on = settings.keep_pictures
        self._cap_mb = settings.picture_cap_mb
        self.warning: Notice | None = None

    def keep(self, picture: Picture, zoom: int = 1) -> bytes | None:
        if not self.is_on:
            return None
        cap = self._cap_mb * 10**6
        # A small picture that follows to another encoder is worth more than none.
        kept = shrink_to_keep(
            picture, zoom * (KEPT_SIDE if self._held < cap / 2 else SMALL_KEPT_SIDE)
        )
        if self._held + len(kept) <= cap:
            self._held += len(kept)
            return kept
        cause = (
            f"Kept pictures have reached their cap of {self._cap_mb:,} MB. Further "
            "examples are learned, but cannot follow to another encoder."
        )
        self.warning = Notice("picture-cap", cause, "The setting picture_cap_mb raises the cap.")
        return None
