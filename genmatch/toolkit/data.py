"""Columns, expressions and the parts of a sample."""

from genmatch.data.cells import Cells
from genmatch.data.columns import (
    MOST_ROWS,
    as_numbers,
    check_size,
    first,
    is_categorical,
    is_text,
    require_rows,
)
from genmatch.data.conventions import Conventions
from genmatch.data.cuts import BinRules, Bins
from genmatch.data.derived import require_whole_pool, seen_by, shortlist_of, under
from genmatch.data.encoding import MOST_CODES_AS_TEXT, variables_of
from genmatch.data.expressions import Source, column_of, expression_in, handles_gaps
from genmatch.data.formula import Term, parse_formula, parse_terms
from genmatch.data.imputations import row_names, stacked_by
from genmatch.data.kinds import ANY_DATE, DURATION, YEAR_FIRST, YEAR_LAST, looks_timed
from genmatch.data.labels import VALUE_LABELS, ValueLabels, labelled
from genmatch.data.own_weights import counts_own_weights, own_factors, pair_factors
from genmatch.data.propensity import LOG_ODDS, PROPENSITY
from genmatch.data.redundancy import correlation
from genmatch.data.sample import require_no_windows, require_sample
from genmatch.data.treatment import affirmative, spelling
