"""Bounds and local search for choosing sites, over each client's list of nearest sites."""

from typing import NamedTuple

import numpy as np

from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.kernels import kernel


class NearestSites(NamedTuple):
    """A row per client: its nearest sites, nearest first. No unlisted site is under `beyond`."""

    sites: Ints
    costs: Floats
    beyond: Floats


@kernel
def reduced_costs(lists: NearestSites, opening: Floats, prices: Floats) -> Floats:
    """Each site's opening cost, less what clients would save against their prices.

    For any prices up to `beyond`, their sum plus the m smallest of these bounds the total.
    """
    sites, costs, _ = lists
    reduced = opening.copy()
    for client in range(len(prices)):
        for entry in range(sites.shape[1]):
            if costs[client, entry] >= prices[client]:
                break
            reduced[sites[client, entry]] -= prices[client] - costs[client, entry]
    return reduced


@kernel
def service(lists: NearestSites, is_open: Flags, prices: Floats) -> tuple[float, Floats, int]:
    """The cost of serving every client, the bound's subgradient in each price, and the entries read."""
    sites, costs, beyond = lists
    total, slopes = 0.0, np.ones(len(prices))
    n_read = 0
    for client in range(len(prices)):
        least = beyond[client]
        for entry in range(sites.shape[1]):
            cost = costs[client, entry]
            n_read += 1
            if cost >= least and cost >= prices[client]:
                break
            if is_open[sites[client, entry]]:
                least = min(least, cost)
                slopes[client] -= cost < prices[client]
        total += least
    return total, slopes, n_read


@kernel
def swap_sites(
    lists: NearestSites,
    opening: Floats,
    is_open: Flags,
    starts: Ints,
    clients: Ints,
    offers: Floats,
    most_work: float,
) -> tuple[int, float]:
    """One pass that opens each site in place of another where that pays, within `most_work`.

    Returns how many it opened, and its operations.
    Site s is listed by `clients[starts[s]:starts[s + 1]]`, at the costs in `offers`.
    """
    sites, costs, beyond = lists
    n_sites, n_clients = len(opening), len(beyond)
    server, best, second = np.full(n_clients, n_sites), beyond.copy(), beyond.copy()
    # What closing each site would cost; the last entry stands for no site.
    closing, relief = np.append(-opening, np.inf), np.zeros(n_sites + 1)

    def assign(client: int) -> int:
        """Find a client's two nearest open sites. Returns how many it looked at."""
        n_read = 0
        closing[server[client]] -= second[client] - best[client]
        server[client], best[client], second[client] = n_sites, beyond[client], beyond[client]
        for entry in range(sites.shape[1]):
            n_read += 1
            if is_open[sites[client, entry]]:
                if server[client] < n_sites:
                    second[client] = costs[client, entry]
                    break
                server[client], best[client] = sites[client, entry], costs[client, entry]
        closing[server[client]] += second[client] - best[client]
        return n_read

    work = 0.0
    for client in range(n_clients):
        work += 20 + assign(client)
    opened = np.flatnonzero(is_open)
    cheapest, n_swaps = opened[np.argmin(closing[opened])], 0
    for site in range(n_sites):
        if work > most_work:
            break
        if is_open[site]:
            continue
        work += 5 * (1 + starts[site + 1] - starts[site])
        gain = -opening[site]
        for entry in range(starts[site], starts[site + 1]):
            client, offer = clients[entry], offers[entry]
            gain += max(best[client] - offer, 0.0)
            relief[server[client]] += max(second[client] - max(offer, best[client]), 0.0)
        closed, loss = cheapest, closing[cheapest]
        for entry in range(starts[site], starts[site + 1]):
            other = server[clients[entry]]
            if closing[other] - relief[other] < loss:
                closed, loss = other, closing[other] - relief[other]
            relief[other] = 0.0
        if gain - loss > 1e-11 * (abs(gain) + abs(loss) + beyond[0]):
            is_open[site], is_open[closed] = True, False
            opened[np.argmax(opened == closed)] = site
            for changed in (site, closed):
                for entry in range(starts[changed], starts[changed + 1]):
                    work += 20 + assign(clients[entry])
            cheapest = opened[np.argmin(closing[opened])]
            n_swaps += 1
            work += 3 * len(opened)
    return n_swaps, work
