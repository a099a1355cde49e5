"""What the command may use besides the public names. It can change in any release."""

from compare.advice import trade_off
from compare.analysis import Analysis, Question, searches_of
from compare.reporting import words
from compare.reporting.blocks import Block, File, Page, Plot, Section, Table, Text, records, stacked
from compare.reporting.comparison import comparison_page
from compare.reporting.effects import effect_facts
from compare.reporting.page import render
from compare.reporting.scores import score_facts
from compare.reporting.sections import study_page, table_files
from compare.reporting.stored import beside_stored, estimates_in
