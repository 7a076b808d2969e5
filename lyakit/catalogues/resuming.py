"""What a batch keeps of an earlier run. Finished work goes only if the user says `overwrite`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lyakit._support import storage
from lyakit._support.folders import differences, output_folder, refusal
from lyakit._support.parallel import resolve_seed
from lyakit._support.paths import as_path
from lyakit.catalogues import journal
from lyakit.catalogues.batch_files import OUTPUTS, PLOT_FORMATS, TABLE
from lyakit.catalogues.catalogue import Catalogue
from lyakit.catalogues.records import Record
from lyakit.results.galaxies import OK

PLOTS = tuple(f"plots/[0-9][0-9][0-9][0-9]*_*.{suffix}" for suffix in PLOT_FORMATS)


@contextmanager
def results_folder(output: storage.PathLike, overwrite: bool, inputs: Any) -> Iterator[Path]:
    """Hold the folder of a batch, whose journal says which run made the results in it."""
    resumes = (as_path(output) / journal.FILE).is_file()
    patterns = *OUTPUTS, *PLOTS
    with output_folder(output, patterns, "batch", overwrite, inputs, resumes) as folder:
        if not (resumes or overwrite) and folder.earlier is not None:
            raise refusal(folder.path, f"no {journal.FILE} to resume them from")
        storage.check_output(folder.path / TABLE, "batch", overwrite)
        yield folder.path


def plot_name(position: int, name: str, suffix: str) -> str:
    """The row's number keeps names apart, however alike they become."""
    return f"{position + 1:04}_{re.sub(r'[^A-Za-z0-9+-]+', '_', name)[:80]}.{suffix}"


class Resumption:
    """Settles, before anything is changed, whether a run may go on from the folder's last.

    Attributes:
        seed: the one given, or else that of the last run.
        pending: the rows to fit, in ascending order.
    """

    def __init__(
        self,
        log: journal.Journal,
        catalogue: Catalogue,
        folder: Path,
        settings: Mapping[str, Any],
        plot_format: str,
        overwrite: bool,
    ) -> None:
        self._log, self._folder, self._overwrite = log, folder, overwrite
        self._spared: list[str] = []
        self._done = log.done()
        self.seed = self._settle_options(settings)
        self.pending = self._settle_rows(catalogue, plot_format)

    def may_store(self, record: Record, name: str) -> bool:
        """A failure does not take the place of a result."""
        if record.status == OK or self._overwrite or not self._is_finished(record.position):
            return True
        self._spared.append(f"{name!r}: {record.status}")
        return False

    def remove_outdated_plots(self, stored: Iterable[Record]) -> None:
        """Delete the pictures that these newly stored records have replaced."""
        for index, checksum, plot, *_ in stored if self._done else ():
            before, old = self._done.get(index, ("", None))
            if old and (before != checksum or Path(old).stem != Path(plot or "").stem):
                self._remove_plots([old], keep=plot)

    def check_nothing_is_lost(self) -> None:
        """Refuse to write the tables again if rows that had a result now fail."""
        if self._spared:
            first = self._spared[0].rstrip(".")
            why = f"{len(self._spared)} of those rows now fail, such as {first}"
            raise refusal(self._folder, why, "Mend them")

    def _is_finished(self, index: int) -> bool:
        return index in self._done and self._done[index][1] != ""

    def _settle_options(self, settings: Mapping[str, Any]) -> int:
        if self._log.is_outdated and not self._overwrite:
            raise refusal(self._folder, "an earlier lyakit made them, so they cannot be resumed")
        before = self._log.setting("run") or {}
        seed = resolve_seed(before.get("seed") if settings["seed"] is None else settings["seed"])
        now = {**settings, "seed": seed}
        if before != now or self._log.is_outdated:
            if not self._overwrite and any(map(self._is_finished, self._done)):
                raise refusal(self._folder, differences(before, now))
            self._discard(list(self._done))
            self._log.start(now)
        return seed

    def _settle_rows(self, catalogue: Catalogue, plot_format: str) -> list[int]:
        current, changed = set(), {}
        stored = [index for index in sorted(self._done) if index < len(catalogue)]
        for block in catalogue.blocks(stored):
            for index, checksum in zip(block.index.tolist(), block.checksums(), strict=True):
                before, plot = self._done[index]
                if before != checksum:
                    changed[index] = checksum
                elif plot == "" or not plot_format or self._has_plot(index, catalogue, plot_format):
                    current.add(index)

        now = {"path": catalogue.path, "rows": catalogue.identities}
        earlier = self._log.setting("catalogue") or {"path": "", "rows": []}
        displaced = [index for index in self._done if index >= len(catalogue)]
        displaced += changed.keys() - self._edited(changed, earlier, now)
        if (lost := list(filter(self._is_finished, displaced))) and not self._overwrite:
            origin = earlier["path"] if earlier["path"] != now["path"] else ""
            raise refusal(
                self._folder,
                f"{len(lost)} of them, from row {min(lost) + 1} of {origin or 'the catalogue'} on, "
                "are for spectra that are now missing, moved or different",
            )
        if displaced:
            self._discard(displaced)
        if now != earlier:
            self._log.note("catalogue", now)
        return [index for index in range(len(catalogue)) if index not in current]

    def _edited(
        self, changed: Mapping[int, str], earlier: Mapping[str, Any], now: Mapping[str, Any]
    ) -> set[int]:
        """The changed rows that are still the same galaxy of the same catalogue."""
        if not changed or earlier["path"] != now["path"]:
            return set()
        # Unnamed rows are matched by position if most rows are unchanged.
        known = {checksum for checksum, _ in self._done.values()}
        is_few = 2 * len(changed) < len(self._done) and known.isdisjoint(changed.values())
        pairs = enumerate(zip(earlier["rows"], now["rows"], strict=False))
        return {i for i, (old, new) in pairs if i in changed and old == new and (new or is_few)}

    def _has_plot(self, index: int, catalogue: Catalogue, plot_format: str) -> bool:
        wanted = plot_name(index, catalogue.names[index], plot_format)
        return self._done[index][1] == wanted and (self._folder / "plots" / wanted).exists()

    def _discard(self, indices: list[int]) -> None:
        if self._overwrite:
            for name in OUTPUTS:
                (self._folder / name).unlink(missing_ok=True)
        self._remove_plots(filter(None, [self._done.pop(index)[1] for index in indices]))
        self._log.forget(indices)

    def _remove_plots(self, names: Iterable[str], keep: str | None = None) -> None:
        for name in names:
            for picture in {f"{Path(name).stem}.{suffix}" for suffix in PLOT_FORMATS} - {keep}:
                (self._folder / "plots" / str(picture)).unlink(missing_ok=True)
