"""Tables and plots."""

from genmatch.presentation import drawing, plots, tables
from genmatch.presentation.drawing import Axes, literal
from genmatch.presentation.tables import cells, for_notebook, for_print, printable, significant
