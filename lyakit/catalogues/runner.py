"""The one runner: any method, applied to the blocks of a catalogue in any process."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from lyakit._support.arrays import Array
from lyakit._support.parallel import item_seed
from lyakit._support.progress import progress_of
from lyakit.catalogues.blocks import Block
from lyakit.catalogues.catalogue import Catalogue
from lyakit.finding.members import Member
from lyakit.inference.config import FitConfig
from lyakit.inference.loading import load_method
from lyakit.inference.method import Job, Method
from lyakit.inference.pipeline import analyse
from lyakit.results.galaxies import Results

FEWEST_BLOCKS = 16
"""A catalogue is split into at least so many blocks, so that a small one uses every worker."""
SAMPLES_AT_ONCE = 1_100_000
"""The most samples of one quantity in a block, or a slice of results. This bounds the memory."""
CRASHED = "The worker died twice on this spectrum: a damaged file, or too little memory."
VACUUM_ASSUMED = "vacuum_assumed"
"""The attribute of a spectrum whose frame was not stated, and the diagnostic of its result."""


def analyse_block(method: Method, block: Block, seed: int, kept: int | None) -> Results:
    """A row for each galaxy, whose `index` is its position in the catalogue.

    `kept` is how many samples to keep of each quantity; by default all.
    """
    parts, failures = [], dict[int, Exception]()
    for rows, members, job in jobs_in(block, method, seed, kept, failures):
        results = analyse(method, members, job)
        if any(member.origin.attrs.get(VACUUM_ASSUMED) for member in members):
            for outcome in results.outcomes:
                outcome.diagnostics[VACUUM_ASSUMED] = True
        parts.append(replace(results, index=rows[results.index]))
    results = Results.joined([*parts, Results.failed(failures)])
    return replace(results, index=block.index[results.index])


def jobs_in(
    block: Block, method: Method, seed: int, kept: int | None, failures: dict[int, Exception]
) -> Iterator[tuple[Array, list[Member], Job]]:
    """The rows of the block that are analysed together, with their spectra and their job. By row,
    those that cannot be read go into `failures`."""
    known = block.known(method.known)
    for rows, members, z in block.read(method.guess, failures):
        seed_of = partial(_seed_at, seed, block.index[rows])
        yield rows, members, Job(z, [known[row] for row in rows.tolist()], seed_of, kept)


def analyse_rows(
    method: Method,
    catalogue: Catalogue,
    rows: Sequence[int],
    seed: int,
    kept: int | None = None,
    label: str = "",
) -> Iterator[Results]:
    """The results of each block of these rows, in this process. A `label` shows the progress."""
    size = min(method.block, catalogue.rows_at_once)
    count = len({row // size for row in rows})
    for block in progress_of(catalogue.blocks(rows, size), count, label, bool(label)):
        yield analyse_block(method, block, seed, kept)


@dataclass(frozen=True)
class Run:
    """`analyse_block` in a form to send to a worker, which caches the `method` by the `token`."""

    config: FitConfig = field(compare=False)
    seed: int
    samples: int
    token: str = field(default_factory=secrets.token_hex)

    @property
    def method(self) -> Method:
        return _method_of(self)

    def block_size(self, count: int) -> int:
        """The rows in a block, for `count` in all. It ignores the workers, so no rounding
        varies."""
        most = max(SAMPLES_AT_ONCE // self.samples, 1)
        return min(self.method.block, -(-count // FEWEST_BLOCKS), most)

    def analyse(self, block: Block) -> Results:
        return analyse_block(self.method, block, self.seed, self.samples)


@lru_cache(maxsize=16)
def _method_of(run: Run) -> Method:
    return load_method(run.config)


def _seed_at(seed: int, positions: Array, row: int) -> int:
    return item_seed(seed, int(positions[row]))
