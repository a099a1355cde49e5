"""What every package stands on: errors, option checks, arrays, kernels, budgets and storage."""
