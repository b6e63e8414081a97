"""From a picture of any shape to one grid of patches, through overlapping tiles."""

import math
from itertools import product

import numpy as np

from edge_sdk.base.arrays import Floats
from edge_sdk.encoder.metadata import EncoderInfo
from edge_sdk.encoder.preprocess import prepare_part
from edge_sdk.encoder.runtime import Encoder
from edge_sdk.images.views import Picture, Size

MOST_TILES_IN_ALL = 32
# A picture up to this long is squashed as it is. A longer one gets tiles, and is squashed less.
_MOST_SQUASH, _SQUASH_WITH_TILES = 2.0, 1.5


class Tiling:
    """Each tile gives the patches away from its inner edges, so that every patch has context."""

    def __init__(self, info: EncoderInfo, size: Size, tiles: int) -> None:
        """`tiles` lie along the shorter side."""
        self._side = info.grid or 1
        self._margin = self._side // 10
        self._stride = self._side - 2 * self._margin
        self._size = size
        along, aspect = tiles, max(size) / min(size)
        if aspect > _MOST_SQUASH:
            wanted = self._patches(tiles) * aspect / _SQUASH_WITH_TILES
            along = 1 + math.ceil((wanted - self._side) / self._stride)
            along = min(along, MOST_TILES_IN_ALL // tiles)
        self._across, self._down = (along, tiles) if size[0] >= size[1] else (tiles, along)
        self.columns, self.rows = self._patches(self._across), self._patches(self._down)

    def embed(self, encoder: Encoder, picture: Picture) -> Floats:
        """Unit vectors, of shape (rows, columns, dimensions)."""
        side, (width, height) = self._side, self._size
        grid = np.empty((self.rows, self.columns, encoder.info.dimensions), np.float32)
        for down, across in product(range(self._down), range(self._across)):
            x, y = across * self._stride, down * self._stride
            left, right = (width * at / self.columns for at in (x, x + side))
            top, bottom = (height * at / self.rows for at in (y, y + side))
            tensor = prepare_part(picture, (left, top, right, bottom), encoder.info.preprocessing)
            tile = encoder.run(tensor).reshape(side, side, -1)
            # The next tiles overwrite this one's far margins.
            skip_x, skip_y = (self._margin if at else 0 for at in (x, y))
            grid[y + skip_y : y + side, x + skip_x : x + side] = tile[skip_y:, skip_x:]
        grid /= np.sqrt(np.einsum("rcd,rcd->rc", grid, grid)).clip(1e-12)[..., None]
        return grid

    def _patches(self, tiles: int) -> int:
        return self._side + (tiles - 1) * self._stride
