"""What the command may use besides the public names. It can change in any release."""

from compare.advice import trade_off
from compare.analysis import Analysis
from compare.outcomes import Further, require_needs
from compare.reporting import answer, prose, sections, words
from compare.reporting.arms import (
    ESTIMATE_OPTIONS,
    ArmsAnalysis,
    arms_page,
    effect_tables,
    opening,
    refuse_for_arms,
)
from compare.reporting.comparison import comparison_page, estimates_table, sizes_table
from compare.reporting.page import render
from compare.reporting.words import scores_table
