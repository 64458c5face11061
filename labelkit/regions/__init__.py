"""Spans and boxes. Each mechanism serves both kinds, which differ only in their `Geometry`."""
