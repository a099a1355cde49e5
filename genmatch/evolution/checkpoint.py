"""A search's whole state on disk, so that it resumes to the same result."""

import io
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from fitness import Fitness, Matchings
from fitness.toolkit import Estimand, loss_rows
from genmatch.data.conventions import Conventions
from genmatch.data.derived import seen_by
from genmatch.data.sample import Sample
from genmatch.evolution.island import Individual, LexicographicLoss
from genmatch.evolution.race import Race
from genmatch_core.arrays import Floats
from genmatch_core.errors import DataError, Option, OptionError
from genmatch_core.storage import Json, digest, require_format, stamped, write_atomically

KIND, VERSION = "genmatch checkpoint", 2
# Saving waits this long, and longer if it would otherwise take over a twentieth of the time.
SECONDS_BETWEEN_SAVES = 0.5


def fitness_digest(fitness: Fitness, sample: Sample, estimand: Estimand = "ATT") -> str:
    """Identifies a fitness by its loss on one arbitrary matching, since a function has no options."""
    treated, controls = np.flatnonzero(sample.treated), np.flatnonzero(~sample.treated)
    turns = np.arange(len(treated) + 1)
    pairs = treated[turns % len(treated)], controls[turns % len(controls)], 1 / (1 + turns % 3)
    arbitrary = Matchings.from_pairs(np.array([0, len(turns)]), *pairs)
    return digest(loss_rows(fitness.bind(seen_by(fitness, sample, estimand))(arbitrary), 1))


def saved_options(path: Path) -> Json:
    """The options with which a search, or its first restart, was saved; none if it was not."""
    for saved in (path, path.with_name(f"{path.name}.0")):
        # Damage is reported on restoring.
        with suppress(Exception), np.load(io.BytesIO(saved.read_bytes())) as arrays:
            return dict(json.loads(arrays["header"].tobytes())["options"])
    return {}


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Refuse a checkpoint that cannot be written."""
    try:
        yield
    except OSError as error:
        fault = f"{path} cannot be written: {error.strerror}."
        raise OptionError(fault, " Choose another ", Option("checkpoint"), ".") from error


class Checkpoint:
    """An .npz file of plain arrays, one of which is a JSON header."""

    def __init__(self, path: Path, options: Json) -> None:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=path.parent).close()
        self.path = path
        self.options = json.loads(json.dumps(options))
        self.failure: str | None = None  # why the last save failed
        self._due = 0.0

    def save_if_due(self, race: Race) -> None:
        if (started := time.perf_counter()) >= self._due:
            self.save(race)
            now = time.perf_counter()
            self._due = now + max(SECONDS_BETWEEN_SAVES, 20 * (now - started))

    def save(self, race: Race) -> None:
        header = stamped(
            KIND,
            VERSION,
            options=self.options,
            n_evaluations=race.n_evaluations,
            n_stalled=race.n_stalled,
            running=[island.basis for island in race.running],
            best_basis=race.best.basis,
            generators=[island.generator.bit_generator.state for island in race.islands],
            history=list(race.logbook),
        )
        arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        groups = {"best": [race.best]} | {str(one.basis): one.population for one in race.islands}
        for name, individuals in groups.items():
            arrays[f"{name}_genes"] = [np.frombuffer(one.genes) for one in individuals]
            arrays[f"{name}_wvalues"] = [one.fitness.wvalues for one in individuals]
        for island in race.islands:
            arrays[f"{island.basis}_seen"] = np.fromiter(island.seen, np.int64)
        np.savez(stream := io.BytesIO(), **arrays)
        try:
            write_atomically(self.path, stream.getvalue())
            self.failure = None
        except OSError as error:
            self.failure = f"{self.path}: {error.strerror}"

    def restore(self, race: Race, has_score: bool) -> bool:
        """Put a new race where the saved one was, if there is one.

        A fitted score's last digits, and so the hashes, can differ between releases and machines.
        Data with a score are therefore also recognised by giving the saved candidates their losses.
        """
        if not self.path.exists():
            return False
        contents = b""
        try:
            contents = self.path.read_bytes()
            arrays = dict(np.load(io.BytesIO(contents), allow_pickle=False))
            header = json.loads(arrays["header"].tobytes())
        except Exception as error:  # Damage to a zip archive shows as errors of many kinds.
            if isinstance(error, OSError) and error.filename:
                fault = f"cannot be read ({error.strerror})"
            elif b"PK".startswith(contents[:2]) and not isinstance(error, KeyError):
                fault = "is cut short or damaged"
            else:
                fault = f"is not a {KIND} file"
            raise DataError(
                f"{self.path} {fault}, so it is left alone. Delete it to start again, or choose "
                "another ", Option("checkpoint"), ".",
            ) from error  # fmt: skip
        require_format(header, KIND, VERSION, self.path)
        saved = header["options"] | {"conventions": vars(Conventions.saved_in(header["options"]))}
        changed = [key for key in self.options if self.options[key] != saved.get(key)]
        is_doubtful = has_score and "data" in changed and {*changed} <= {"data", "fitness"}
        if changed and not (is_doubtful and _losses_recur(race, arrays)):
            fault = f"{self.path} is the checkpoint of a search with other {' and '.join(changed)}."
            way_out = " Restore those, or choose another ", Option("checkpoint"), "."
            raise OptionError(fault, *way_out)
        by_basis = {island.basis: island for island in race.islands}
        for (basis, island), state in zip(by_basis.items(), header["generators"], strict=True):
            island.generator.bit_generator.state = state
            island.seen = set(arrays[f"{basis}_seen"].tolist())
            genes = arrays[f"{basis}_genes"]
            island.join(genes, arrays[f"{basis}_wvalues"], len(genes))
        loss = LexicographicLoss(tuple(arrays["best_wvalues"][0].tolist()))
        best = Individual(header["best_basis"], arrays["best_genes"].tobytes(), loss)
        race.hall_of_fame.insert(best)
        race.running = [by_basis[basis] for basis in header["running"]]
        race.n_evaluations, race.n_stalled = header["n_evaluations"], header["n_stalled"]
        for record in header["history"]:
            race.logbook.record(**record)
        race.budget.earlier_seconds = header["history"][-1]["seconds"]
        return True


def _losses_recur(race: Race, arrays: Mapping[str, Floats]) -> bool:
    for island in race.islands:
        genes, saved = arrays[f"{island.basis}_genes"], -arrays[f"{island.basis}_wvalues"]
        losses = island.toolbox.evaluate(genes)
        if losses.shape != saved.shape or not np.allclose(losses, saved, rtol=1e-7, atol=1e-7):
            return False
    return True
