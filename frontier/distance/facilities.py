"""Choosing a fixed number of sites, so that opening them and serving clients costs the least."""

import numpy as np
from scipy import sparse

from frontier.milp import Constraint, MilpResult, minimise
from genmatch_core.arrays import Floats, Ints
from genmatch_core.budgets import Budget

# Costs are scaled to this, so that the solver's absolute tolerance is negligible.
COST_SCALE = 1e4
WORK_PER_ROW = 5_000


def choose_sites(
    opening: Floats,
    n_open: int,
    edges: tuple[Ints, Ints, Floats],
    fallback: Floats,
    budget: Budget,
    *,
    clients_are_sites: bool = False,
    forced: Floats | float = 0.0,
) -> MilpResult:
    """The least total cost, and a 0 or 1 for each site.

    The `edges` list clients, sites and costs. A client is served along one to an open site, or at
    its `fallback` cost. With `clients_are_sites`, client i needs service only if site i is open.
    """
    served, serving, edge_costs = edges
    n_sites, n_clients, n_edges = len(opening), len(fallback), len(edge_costs)
    can_fall_back = np.isfinite(fallback)
    costs = np.concatenate([opening, edge_costs, np.where(can_fall_back, fallback, 0.0)])
    scale = COST_SCALE / (np.abs(costs).max() or 1.0)
    clients, sites, each_edge = (
        sparse.eye_array(count, format="csr") for count in (n_clients, n_sites, n_edges)
    )
    needs, demand = (-sites, 0.0) if clients_are_sites else (None, 1.0)
    constraints: list[Constraint] = [
        ([needs, clients[served].T, clients], demand, demand),
        ([-sites[serving], each_edge, None], -np.inf, 0.0),
        ([sparse.csr_array(np.ones((1, n_sites))), None, None], n_open, n_open),
    ]
    least = np.append(np.full(n_sites, forced), np.zeros(n_edges + n_clients))
    most = np.append(np.ones(n_sites + n_edges), can_fall_back)
    is_site = np.arange(len(costs)) < n_sites
    outcome = minimise(costs * scale, constraints, (least, most), is_site, budget, WORK_PER_ROW)
    chosen = None if outcome.solution is None else outcome.solution[:n_sites].round()
    return MilpResult(outcome.bound / scale, chosen)
