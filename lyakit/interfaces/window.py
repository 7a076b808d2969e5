"""What a geometry asks of a spectrum, and what it is told of one."""

from dataclasses import dataclass
from typing import NamedTuple

from lyakit._support.constants import LYA
from lyakit._support.errors import LyakitError

UNRESOLVED = 1000.0
"""km/s: with a wider line-spread function, a line's shape is lost."""


@dataclass(frozen=True)
class Window:
    """The pixels that a geometry is fitted to. Every wavelength is in rest vacuum Å.

    Attributes:
        span: the bluest and the reddest.
        coarse_span: the same where the resolution is worse than 1000 km/s, as in a prism; by
            default `span`.
        masked: other lines, which are left out as far as the instrument blurs them.
        masked_if_resolved: weaker ones, which are not worth the pixels of a coarse spectrum.
    """

    span: tuple[float, float]
    coarse_span: tuple[float, float] | None = None
    masked: tuple[float, ...] = ()
    masked_if_resolved: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for low, high in (self.span, self.coarse_span or self.span):
            if not 0 < low < LYA < high:
                raise LyakitError(f"A window must hold Lyα, but {low:g} to {high:g} Å does not.")

    def span_for(self, is_resolved: bool) -> tuple[float, float]:
        return self.span if is_resolved else self.coarse_span or self.span

    def lines_for(self, is_resolved: bool) -> tuple[float, ...]:
        return self.masked + self.masked_if_resolved * is_resolved


class Contents(NamedTuple):
    """What a galaxy's spectra show, for a geometry that needs no line.

    Attributes:
        has_line: whether there is Lyα emission.
        is_resolved: whether the resolution is better than 1000 km/s.
        has_milky_way: whether they cover the Milky Way's own Lyα, at 1216 Å in the observed frame.
    """

    has_line: bool
    is_resolved: bool
    has_milky_way: bool
