"""The generations of a search: bases take turns, and then the leader runs on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from deap import tools

from genmatch.evolution.budget import SearchBudget, StopReason
from genmatch.evolution.island import Individual, Island
from genmatch_core.arrays import Floats
from genmatch_core.options import require_flag
from genmatch_core.progress import showing

# The share of the budget for which every basis stays in the race.
HEAT = 0.5
EVALUATIONS_PER_SURVIVOR, FEWEST_SURVIVORS, MOST_GENERATIONS_KEPT = 200, 16, 4

Observer = Callable[[float, int, float], None]


def n_survivors(population: int, max_evaluations: int) -> int:
    """Many survivors explore and few refine, so a small budget gets few."""
    affordable = max_evaluations // EVALUATIONS_PER_SURVIVOR
    return min(max(affordable, FEWEST_SURVIVORS), MOST_GENERATIONS_KEPT * population)


class Race:
    """Evolves islands within one budget, and records the best individual and the history.

    After each generation `observe` gets the share of the budget spent, the count of evaluations
    and the best first loss.
    """

    def __init__(self, islands: list[Island], budget: SearchBudget, observe: Observer) -> None:
        self.islands = islands
        self.budget = budget
        self.observe = observe
        self.hall_of_fame = tools.HallOfFame(1)
        self.logbook = tools.Logbook()
        self.running = list(islands)
        self.n_evaluations = self.n_stalled = 0

    @property
    def best(self) -> Individual:
        best: Individual = self.hall_of_fame[0]
        return best

    def run(self, between_generations: Callable[[], None]) -> StopReason:
        """Evolve until the budget is spent."""
        while not (reason := self._stop_reason()):
            between_generations()
            self._take_turn()
        return reason

    def finalists(self) -> list[Island]:
        """The islands that run on after the heat."""
        return [max(self.running, key=lambda island: island.population[0].fitness)]

    def honour(self, island: Island) -> bool:
        """Offer an island's best to the hall of fame, and say whether that improves it."""
        leader = island.population[0]
        improves = not self.hall_of_fame or leader.fitness > self.best.fitness
        self.hall_of_fame.update([leader])
        return improves

    def n_survivors(self, island: Island) -> int:
        return n_survivors(island.size, self.budget.max_evaluations)

    def _stop_reason(self) -> StopReason | None:
        reason = self.budget.stop_reason(self.n_evaluations, self.n_stalled)
        return reason or (None if self.running else "exhausted")

    def _take_turn(self) -> None:
        if self.budget.spent(self.n_evaluations) >= HEAT:
            self.running = self.finalists()
        island = self.running.pop(0)
        n_children = min(island.size, self.budget.max_evaluations - self.n_evaluations)
        has_variety = len(island.seen) >= island.size // 2
        n_new = self.advance(island, island.breed(n_children)) if has_variety else 0
        if n_new or self.advance(island, island.random(n_children)):
            self.running.append(island)

    def advance(self, island: Island, genes: Floats) -> int:
        """Evaluate one generation of an island, record it, and return how many genes were new."""
        n_new = island.admit(genes, self.n_survivors(island))
        if not n_new:
            return 0
        self.n_evaluations += n_new
        self.n_stalled = 0 if self.honour(island) else self.n_stalled + 1
        loss = 0.0 - self.best.fitness.wvalues[1]
        self.logbook.record(
            generation=len(self.logbook),
            basis=island.basis,
            n_evaluations=self.n_evaluations,
            seconds=self.budget.seconds,
            loss=loss,
            basis_loss=0.0 - island.population[0].fitness.wvalues[1],
        )
        self.observe(min(self.budget.spent(self.n_evaluations), 1.0), self.n_evaluations, loss)
        return n_new


def ignore(spent: float, n_evaluations: int, loss: float) -> None:
    """The observer of a search that nobody watches."""


@contextmanager
def observing(progress: bool | Observer | None, name: str) -> Iterator[Observer]:
    """The user's own observer, or one that keeps the line of progress up to date."""
    if progress is not None and not callable(progress):
        require_flag("progress", progress)
    with showing("Preparing the search", False if callable(progress) else progress) as status:

        def observe(spent: float, n_evaluations: int, loss: float) -> None:
            status.text = f"{n_evaluations:,} tried, best {name} loss {loss:.4g}"
            status.share = spent

        yield progress if callable(progress) else observe
