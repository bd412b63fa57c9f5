"""Codes with a scale for each channel, which are judged in codes so that each has its own noise."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stridewise.comparison.causes.trial import Trial
from stridewise.comparison.compare import conclude
from stridewise.comparison.diff.storage import Storage
from stridewise.comparison.judgement import Judgement
from stridewise.comparison.measures import Measures
from stridewise.core.dtypes import NDArray
from stridewise.core.errors import ArgumentError, Error
from stridewise.core.shapes import Shape
from stridewise.core.spec import Spec
from stridewise.io.spec_encoding import scale_and_zero_point

_IN_CODES = "each channel was judged in its own codes, so the amounts above are in codes too"


class ChannelScales(NamedTuple):
    """Scales and zero points that broadcast with a reference."""

    scale: NDArray
    zero_point: NDArray

    @classmethod
    def of(cls, storage: Storage, name: str, shape: Shape) -> "ChannelScales":
        """Return those that a user gave for a reference. A zero point that is left out is 0."""
        given = storage.scale, storage.zero_point or 0, storage.scale_axis
        try:
            spec = Spec(shape, scale=given[0], zero_point=given[1], scale_axis=given[2])
        except Error as error:
            raise ArgumentError(f"the scales do not fit {name!r}: {error}") from None
        return cls(*scale_and_zero_point(spec))

    @property
    def common_zero_point(self) -> int:
        """The one under which, with a scale of 1, the codes stand for what `in_codes` gives."""
        return round(float(self.zero_point.mean()))

    def in_codes(self, expected: NDArray) -> NDArray:
        """Return the codes that values should have, unrounded, less the common zero point."""
        offset = self.zero_point - self.common_zero_point
        return np.asarray(expected / self.scale + offset, np.result_type(expected, np.float32))

    def values(self, codes: NDArray) -> NDArray:
        """Return what codes stand for."""
        return np.asarray((codes - self.zero_point) * self.scale)

    def restated(self, found: Judgement, codes: NDArray, expected: NDArray) -> Judgement:
        """Return a judgement that was made in codes, with the figures of the values themselves."""
        measures, said = Measures(Trial.of(self.values(codes), expected).parts()), found.comparison
        figures = conclude(said.ok, measures, expected.shape, found.standard, ())
        hints = said.hints if said.ok else (*said.hints, _IN_CODES)
        comparison = replace(figures, causes=said.causes, hints=hints)
        return replace(found, comparison=comparison, measures=measures)
