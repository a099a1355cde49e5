"""Choosing a fixed number of sites, so that opening them and serving clients costs the least."""

from typing import NamedTuple

import numpy as np

from frontier.milp import MilpResult, minimise
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget

# Costs are scaled to this, so that the solver's absolute tolerance is negligible.
COST_SCALE = 1e4
WORK_PER_ROW = 5_000


class Services(NamedTuple):
    """The ways in which clients can be served."""

    clients: Ints
    sites: Ints
    costs: Floats


def choose_sites(
    opening: Floats,
    n_open: int,
    edges: Services,
    fallback: Floats,
    budget: Budget,
    *,
    clients_are_sites: bool = False,
    forced: Floats | float = 0.0,
) -> MilpResult:
    """The least total cost, and a 0 or 1 for each site.

    A client is served along an edge to an open site, or at its `fallback` cost. With
    `clients_are_sites`, client i needs service only if site i is open.
    """
    from scipy import sparse

    n_sites, n_clients, n_edges = len(opening), len(fallback), len(edges.costs)
    can_fall_back = np.isfinite(fallback)
    costs = np.concatenate([opening, edges.costs, np.where(can_fall_back, fallback, 0.0)])
    scale = COST_SCALE / (np.abs(costs).max() or 1.0)

    def picking(positions: Ints, among: int) -> sparse.csr_array:
        places = np.arange(len(positions)), positions
        return sparse.csr_array((np.ones(len(positions)), places), shape=(len(positions), among))

    everything = len(costs)
    served = picking(np.append(edges.clients, np.arange(n_clients)), n_clients).T
    needs = -sparse.eye_array(n_clients, n_sites) * float(clients_are_sites)
    only_if_open = picking(n_sites + np.arange(n_edges), everything) - picking(
        edges.sites, everything
    )
    is_site, demand = np.arange(everything) < n_sites, float(not clients_are_sites)
    least = np.zeros(everything)
    least[:n_sites] = forced
    outcome = minimise(
        costs * scale,
        [
            (sparse.hstack([needs, served]), demand, demand),
            (only_if_open, -np.inf, 0.0),
            (is_site * 1.0, n_open, n_open),
        ],
        (least, np.append(np.ones(n_sites + n_edges), can_fall_back)),
        is_site,
        budget,
        WORK_PER_ROW,
    )
    chosen = None if outcome.solution is None else outcome.solution[:n_sites].round()
    return MilpResult(outcome.bound / scale, chosen)
