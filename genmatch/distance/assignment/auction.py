"""Bertsekas's auction, for pairs that must reach so far past each other that paths grow long.

A free row takes its cheapest column, whose price rises until the row would as soon have its second
cheapest, and by a margin more. Each round starts afresh at the last one's prices, with a smaller
margin. At the end no row could gain more than the margin, which is less than the costs' rounding.
"""

import numpy as np

from genmatch_core.arrays import Flags, Floats, Ints
from genmatch_core.kernels import inner_kernel, kernel

SHRINKING, LAST_MARGIN = 4, 2.0**-4
N_LISTED = 16


@kernel
def auction(costs: Floats, first_margin: float, abandoned: Flags) -> Ints:
    """Each column's row, for whole costs. The last row stands for all that the columns have spare.

    A row looks at all columns only once those that were its cheapest have lost their lead.
    """
    spare, n_columns = costs.shape[0] - 1, costs.shape[1]
    prices = np.zeros(n_columns)
    holders, free = np.empty(n_columns, dtype=np.int64), np.empty(n_columns, dtype=np.int64)
    listed = np.zeros((len(costs), N_LISTED), dtype=np.int64)
    listed_costs, bounds = np.empty((len(costs), N_LISTED)), np.zeros(len(costs))
    offers = np.empty(N_LISTED)
    for row in range(len(costs)):
        bounds[row] = _list(costs[row], prices, listed[row], listed_costs[row], offers)
    margin = first_margin
    while margin >= LAST_MARGIN:
        for column in range(n_columns):
            holders[column], free[column] = -1, min(column, spare)
        n_free = n_columns
        while n_free and not abandoned[0]:
            row = free[n_free - 1]
            best, least, second = 0, np.inf, np.inf
            for place in range(N_LISTED):
                offer = listed_costs[row, place] + prices[listed[row, place]]
                best = place if offer < least else best
                least, second = min(least, offer), min(second, max(least, offer))
            if second > bounds[row]:
                bounds[row] = _list(costs[row], prices, listed[row], listed_costs[row], offers)
                continue
            column = listed[row, best]
            prices[column] += second - least + margin
            free[n_free - 1], holders[column] = holders[column], row
            n_free -= free[n_free - 1] < 0
        margin /= SHRINKING
    return holders


@inner_kernel
def _list(costs: Floats, prices: Floats, listed: Ints, own: Floats, offers: Floats) -> float:
    """Fill in a row's cheapest columns and their own costs. No other is cheaper than the result."""
    for place in range(N_LISTED):
        offers[place] = np.inf
    bound = np.inf
    for column in range(len(costs)):
        offer = costs[column] + prices[column]
        if offer < bound:
            place = N_LISTED - 1
            while place and offer < offers[place - 1]:
                offers[place], listed[place] = offers[place - 1], listed[place - 1]
                place -= 1
            offers[place], listed[place] = offer, column
            bound = offers[N_LISTED - 1]
    for place in range(N_LISTED):
        own[place] = costs[listed[place]]
    return bound
