"""What every measure is built on: arrays, errors, compiled kernels and the plug-in protocol."""
