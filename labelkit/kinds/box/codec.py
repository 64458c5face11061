"""The codec of boxes."""

from labelkit.kinds.box.geometry import GEOMETRY
from labelkit.regions.codec import RegionCodec

CODEC = RegionCodec(GEOMETRY)
