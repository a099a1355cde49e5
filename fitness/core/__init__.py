"""What every measure is built on: the sample and matchings as arrays, and the protocol."""
