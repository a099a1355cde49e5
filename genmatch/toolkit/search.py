"""The search's options, checkpoints and workers."""

from genmatch.evolution.budget import default_evaluations
from genmatch.evolution.checkpoint import fitness_digest, writing
from genmatch.evolution.front import plot_front
from genmatch.evolution.options import (
    SearchKeywords,
    SerialSearchKeywords,
    checkpoint_path,
    require_n_jobs,
)
from genmatch.evolution.workers import as_finished, plain_interrupts
