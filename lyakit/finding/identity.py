"""Whether a line is Lyα, for many spectra at once.

Each listed emission line is a rival identity, which puts the galaxy at another redshift. An
identity's probability is its prior times three likelihoods, from separate pixels: the line's shape,
the companions that it should have, and the continuum on its two sides. Each allows for a small
chance of something that no identity foresees, so that no one feature can decide alone.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from lyakit._support.arrays import Array, pick
from lyakit._support.constants import FWHM_PER_SIGMA, LYA, SPEED_OF_LIGHT
from lyakit.finding.line_list import LYMAN_ALPHA, features, line_list
from lyakit.finding.line_shapes import EDGES, Partner, shape_evidence
from lyakit.finding.pixels import NARROW
from lyakit.finding.search import LineSearch
from lyakit.model.default_degraders import forest_transmission
from lyakit.spectra.grids import Gridded

LYA_OFFSETS = {50.0: 0.25, 250.0: 0.4, 450.0: 0.25, 700.0: 0.1}
"""The km/s by which Lyα peaks to the red of systemic, with their probabilities."""
WEAKEST = 0.9
"""A rival's typical equivalent width is at least so many Å."""
NEARBY, MILKY_WAY = 0.2, 0.005
"""Few galaxies lie below the first redshift. Below the second, the companions are our own."""
DOUBLET, BLEND = 1200.0, 450.0
"""km/s within which lines shape one profile, and within which companions count as one."""
STRENGTHS = np.array([0, 0.06, 0.25, 1, 4, 15])
RICHNESS = {
    (0.05, 0.12, 0.25, 0.35, 0.17, 0.06): 0.7,
    (0.4, 0.3, 0.2, 0.07, 0.02, 0.01): 0.15,
    (0.9, 0.03, 0.03, 0.02, 0.01, 0.01): 0.15,
}
"""A group of companions has each of the STRENGTHS, in units of its typical one, with these
probabilities. Most galaxies follow the first row, and some show little beside the one line."""
CONTINUA = {
    0.0: 0.1,
    0.05: 0.12,
    0.3: 0.22,
    1.0: 0.3,
    3.0: 0.16,
    10.0: 0.07,
    50.0: 0.02,
    300.0: 0.01,
}
"""The continuum's level, in units of its typical one, with the probabilities. It may also have been
subtracted, or be another source's."""
LOOSE, TIGHT = 0.6, 0.35
"""The relative scatter about each of those, and about the ratio of two lines of one group."""
STRAY, ODD_SHAPE, ODD_BREAK = 0.003, 0.003, 0.02
"""The probabilities of an unrelated feature at a companion's place; of a line that is shaped like
another; and of a blue side that is not as it should be."""
ROUGH = 0.08, 0.4
"""A continuum's own features, as a share of it: on the line's red side, and where a forest is."""
DEEP = 0.03
"""The probability of a feature that is about as large as the continuum, such as an absorber's."""
BLUE, RED = (1060.0, 1190.0), (1235.0, 1335.0)
"""The two sides, in rest Å if the line is Lyα."""
UNBROKEN = 0.95, 0.25
"""The mean and the scatter of the blue side's flux over the red side's, with no forest."""
TELLING = 2.0
"""Companions seem to be there if they add so much to the log likelihood, and are named at twice
that."""


class Identities(NamedTuple):
    """I identities: Lyα at each of its offsets, the rivals, and last a line that is not listed.

    Attributes:
        names, rest, log_prior, ew: (I,).
        family: (I,) the position of its shape among Lyα's and then those of the `partners`;
            -1 for any shape.
        owner, companion: (P,) pairs of an identity and one of the `features` that comes with it.
        ratio: (P,) the typical flux of the second over that of the first; for absorption, its
            equivalent width in Å.
        reach: (P,) the km/s either side in which it lies, which a broad first line widens.
        is_tight: (P,) whether they are of one group.
        neighbours: (P, 3) the km/s from the second to the nearest other companions.
    """

    names: Array
    rest: Array
    log_prior: Array
    ew: Array
    family: Array
    partners: tuple[Partner, ...]
    owner: Array
    companion: Array
    ratio: Array
    reach: Array
    is_tight: Array
    neighbours: Array


@cache
def identities() -> Identities:
    listed, offsets = features(), np.array(list(LYA_OFFSETS))
    speed = SPEED_OF_LIGHT * np.log(listed.rest / listed.rest[:, None])
    is_doublet = (listed.names == listed.names[:, None]) & (abs(speed) < DOUBLET)
    is_doublet &= listed.ew * listed.ew[:, None] > 0
    is_blend = (abs(speed) < BLEND) & (listed.ew * listed.ew[:, None] > 0)
    (lya,) = np.flatnonzero(listed.names == LYMAN_ALPHA)
    rivals = np.flatnonzero((listed.ew >= WEAKEST) & (listed.names != LYMAN_ALPHA))
    main = np.concatenate([np.full(offsets.size, lya), rivals])

    def partner_of(at: int) -> Partner:
        others = [other for other in np.flatnonzero(is_doublet[at]) if other != at]
        if not others:
            return Partner(0, 0)
        return Partner(speed[at, others[0]], listed.flux[others[0]] / listed.flux[at])

    each = list(map(partner_of, rivals.tolist()))
    partners = tuple(dict.fromkeys(each))
    leads = (is_blend * abs(listed.flux)).argmax(axis=1) == np.arange(len(speed))
    owner, companion = np.nonzero(leads & ~is_doublet[main] & (abs(listed.ew) >= WEAKEST / 3))
    order = np.lexsort((listed.group[companion], owner))
    owner, companion = owner[order], companion[order]
    flux, ew = is_blend @ listed.flux, is_blend @ listed.ew
    names, odds = np.append(listed.names[main], ""), line_list().odds
    return Identities(
        names=names,
        rest=np.concatenate([LYA * (1 + offsets / SPEED_OF_LIGHT), listed.rest[rivals], [np.nan]]),
        log_prior=np.log(
            [
                *LYA_OFFSETS.values(),
                *(odds.get(name or "unlisted", odds["other"]) for name in names[offsets.size :]),
            ]
        ),
        ew=np.append(ew[main], WEAKEST),
        family=np.array([0] * offsets.size + [1 + partners.index(pair) for pair in each] + [-1]),
        partners=partners,
        owner=owner,
        companion=companion,
        ratio=np.where(ew[companion] > 0, flux[companion] / flux[main[owner]], ew[companion]),
        reach=0.6
        * (listed.fwhm[companion] + np.where(main == lya, NARROW, listed.fwhm[main])[owner]),
        is_tight=(listed.group[companion] == listed.group[main[owner]]) & (ew[companion] > 0),
        neighbours=np.sort(abs(speed[:, np.unique(companion)]))[companion, 1:4],
    )


class Verdicts(NamedTuple):
    """What n lines are judged to be. Each attribute is (n,).

    Attributes:
        rival, z: the likeliest other identity and its redshift; "" and NaN if it is not listed.
        companions: for each line that is more likely its rival, those that tell for that.
        shows_more: whether, if the line is Lyα, any of its companions seem to be there.
    """

    p_lya: Array
    rival: Array
    z: Array
    companions: list[list[str]]
    shows_more: Array

    def of(self, row: int) -> dict[str, Any]:
        """What a flag reports of one line."""
        values = {name: getattr(self, name)[row].item() for name in ("p_lya", "rival", "z")}
        return values | {"companions": self.companions[row]}


class Identifier:
    """For one line in each of the `spectra`, which are these `rows` of a `search`.

    The lines peak at `wavelength` Å, and reach `half_width` km/s either side.
    """

    def __init__(
        self,
        spectra: Gridded,
        search: LineSearch,
        rows: Array,
        wavelength: Array,
        half_width: Array,
    ) -> None:
        self._spectra, self._search, self._rows = spectra, search, rows
        self._wavelength, self._kinds = wavelength[:, None], identities()
        self._starts = 2 * spectra.wavelength.max() * np.arange(len(rows))[:, None]
        self._end_to_end = (spectra.wavelength + self._starts).ravel()
        self._peak = np.rint(self._positions(self._wavelength)).astype(int)
        step, element = self._spectra.widths_at(self._peak[:, 0])
        self._step, self._element = step[:, None], element[:, None]
        self._reach = np.maximum(1.5 * half_width[:, None], 0.7 * self._element)
        self._flux = self._box(self._peak, self._reach)[0]
        self._stretch = self._wavelength / np.nan_to_num(self._kinds.rest, nan=LYA)

    def verdicts(self) -> Verdicts:
        kinds, lya = self._kinds, len(LYA_OFFSETS)
        pairs, each = self._companions()
        # The companions of one group are strong or weak together.
        keys = np.column_stack([kinds.owner[pairs], features().group[kinds.companion[pairs]]])
        starts = np.flatnonzero(np.diff(keys, axis=0, prepend=-1).any(axis=1))
        by_strength = np.add.reduceat(each, starts, axis=2)
        best = by_strength.max(axis=0)
        gains = best + np.log(np.tensordot(list(RICHNESS), np.exp(by_strength - best), 1))
        owners = keys[starts, :1] == np.arange(kinds.rest.size)
        volume = np.clip((self._stretch - 1 - MILKY_WAY) / NEARBY, 1e-150, 1) ** 2
        volume[:, :lya], volume[:, -1] = 1, 1
        score = kinds.log_prior + np.log(volume) + self._shape() + self._continuum()
        score += np.logaddexp.reduce(
            np.log(list(RICHNESS.values()))[:, None, None] + gains @ owners
        )
        weights = np.exp(score - score.max(axis=1, keepdims=True))
        # What is not resolved from Lyα, such as N V in a prism, gives the same galaxy.
        from_lya = SPEED_OF_LIGHT * abs(np.log(kinds.rest / LYA))
        is_lya = from_lya < np.maximum(DOUBLET, 2 * self._element)
        p_lya = (weights * is_lya).sum(axis=1) / weights.sum(axis=1)
        rival = np.where(is_lya, -np.inf, score).argmax(axis=1)
        companions: list[list[str]] = [[] for _ in p_lya]
        for row in np.flatnonzero(p_lya < 0.5).tolist():
            tell = pairs[(keys[:, 0] == rival[row]) & (each[:, row].max(axis=0) > 2 * TELLING)]
            companions[row] = list(dict.fromkeys(features().names[kinds.companion[tell]].tolist()))
        return Verdicts(
            p_lya=p_lya,
            rival=kinds.names[rival],
            z=self._wavelength[:, 0] / kinds.rest[rival] - 1,
            companions=companions,
            shows_more=(np.maximum(gains[0], 0) @ owners[:, :lya]).max(axis=1) > TELLING,
        )

    def _shape(self) -> Array:
        """(n, I) log likelihoods."""
        edges = self._positions(self._wavelength * (1 + EDGES / SPEED_OF_LIGHT)) + 0.5
        blur = np.hypot(self._element[:, 0] / FWHM_PER_SIGMA, self._step[:, 0] / np.sqrt(12))
        found = shape_evidence(*self._search.cells(self._rows, edges), blur, self._kinds.partners)
        best = found.max(axis=1, keepdims=True)
        found = np.hstack([np.logaddexp(found, best + np.log(ODD_SHAPE)), best])
        return np.asarray(found[:, self._kinds.family])

    def _continuum(self) -> Array:
        """(n, I) log likelihoods of the red side's level, and of the blue side's given that."""
        margin = 2 * self._reach / SPEED_OF_LIGHT
        ends = self._wavelength * np.array([*BLUE, *RED]) / LYA * (1 + margin * [-1, -1, 1, 1])
        ends = np.rint(self._positions(ends)).astype(int)
        level, error = self._search.means(self._rows, ends[:, ::2], ends[:, 1::2])
        (blue, red), (blue_error, red_error) = level.T[..., None], error.T[..., None]
        strengths, shares = np.array(list(CONTINUA.items())).T
        typical = strengths[:, None, None] * self._flux / (self._kinds.ew * self._stretch)
        variance = (LOOSE * typical) ** 2
        by_red = _normal(red, typical, red_error**2 + variance)
        # The continuum, once its red side is known.
        measured = variance / (variance + red_error**2)
        level, variance = typical + measured * (red - typical), measured * red_error**2

        def by_blue(share: Array | float, scatter: Array | float) -> Array:
            spread = blue_error**2 + share**2 * variance + scatter**2 * (level**2 + variance)
            return _normal(blue, share * level, spread)

        middle, (mean, scatter) = np.mean(BLUE) / LYA, UNBROKEN
        through = forest_transmission(np.maximum(middle * self._wavelength / LYA - 1, 0))
        has_forest = self._kinds.rest * middle < LYA
        usual = by_blue(
            np.where(has_forest, through, mean),
            np.where(has_forest, 0.05 + scatter * through, scatter),
        )
        both = by_red * (usual + ODD_BREAK * by_blue(mean, 2 * scatter))
        return np.asarray(np.log(np.tensordot(shares, both, 1) + 1e-300))

    def _companions(self) -> tuple[Array, Array]:
        """The p pairs that some spectrum covers, and each one's log Bayes factor at each of the
        STRENGTHS, (k, n, p)."""
        kinds, listed, wavelength = self._kinds, features(), self._spectra.wavelength
        apart = listed.rest[kinds.companion] / kinds.rest[kinds.owner]
        first, last = wavelength[:, :1] / self._wavelength, wavelength[:, -1:] / self._wavelength
        is_possible = kinds.rest[kinds.owner] < 1.01 * self._wavelength.max()
        pairs = np.flatnonzero((apart > first.min()) & (apart < last.max()) & is_possible)
        apart, ratio, owner = apart[pairs], kinds.ratio[pairs], kinds.owner[pairs]
        centre = np.rint(self._positions(self._wavelength * apart)).astype(int)
        # A companion's place is no surer than that of the line's own peak.
        reach = np.hypot(kinds.reach[pairs], self._element / 4)
        flux, error, continuum, reach = self._box(centre, reach)
        width = 2 * reach / SPEED_OF_LIGHT * self._wavelength * apart
        step = self._search.continuum_step[self._rows[:, None], centre]
        light = (continuum + step) * width
        # Beside a break, only what lies beyond the levels of both sides is a line.
        flux -= flux.clip(-step * width, step * width)
        error = np.hypot(error, np.where(apart < 1, ROUGH[1], ROUGH[0]) * light / 2)
        typical = ratio * np.where(ratio > 0, self._flux, self._stretch[:, owner] * continuum)
        strengths, is_tight = STRENGTHS[:, None, None], kinds.is_tight[pairs]
        typical = typical * np.where(is_tight, 1, strengths)
        variance = error**2 + (np.where(is_tight, TIGHT, LOOSE) * typical) ** 2
        stray = STRAY * _stray(flux, error) + DEEP * _normal(flux, 0, error**2 + (light / 2) ** 2)
        gains = np.log(
            (_normal(flux, typical, variance) + stray) / (_normal(flux, 0, error**2) + stray)
        )
        is_clear = abs(np.log(apart)) * SPEED_OF_LIGHT > self._reach + reach
        # Companions that the spectrum cannot tell apart share their pixels, which count once.
        blended = 1 + (kinds.neighbours[pairs] < self._element[..., None]).sum(axis=2)
        return pairs, gains / blended * (is_clear & (apart > first) & (apart < last))

    def _box(self, centre: Array, reach: Array) -> tuple[Array, Array, Array, Array]:
        """The flux within `reach` km/s of these pixels, or within the instrument's blur; its error;
        the continuum there; and the km/s that were taken."""
        wavelength = pick(self._spectra.wavelength, centre)
        before, after = (pick(self._spectra.wavelength, centre + step) for step in (-1, 1))
        pixel = (after - before) / 2
        blur = np.fmax(pick(self._spectra.fwhm, centre), 2 * pixel)
        half_width = np.hypot(reach * wavelength / SPEED_OF_LIGHT, 0.6 * blur)
        pixels = np.rint(half_width / pixel).astype(int)
        level, error = self._search.means(self._rows, centre - pixels, centre + pixels + 1)
        continuum = self._search.continuum[self._rows[:, None], centre]
        width = (2 * pixels + 1) * pixel
        taken = SPEED_OF_LIGHT * width / wavelength / 2
        return (level - continuum) * width, error * width, np.maximum(continuum, 0), taken

    def _positions(self, wavelength: Array) -> Array:
        """The fractional pixel numbers of these Å, (n, k)."""
        nodes = self._spectra.wavelength
        along = wavelength.clip(nodes[:, :1], nodes[:, -1:]) + self._starts
        after = self._end_to_end.searchsorted(along).clip(1, nodes.size - 1)
        low, high = self._end_to_end[after - 1], self._end_to_end[after]
        first = nodes.shape[1] * np.arange(len(nodes))[:, None]
        return np.asarray(after - first - (high - along) / (high - low))


def _normal(value: Array, mean: Array | float, variance: Array) -> Array:
    return np.asarray(
        np.exp(-np.minimum((value - mean) ** 2 / variance / 2, 600)) / np.sqrt(2 * np.pi * variance)
    )


def _stray(value: Array, error: Array) -> Array:
    """The density of an unrelated feature's flux: Student's t with five degrees of freedom, and
    2.5 times as wide as the noise."""
    return np.asarray(0.152 / (error * (1 + (value / (2.5 * error)) ** 2 / 5) ** 3))
