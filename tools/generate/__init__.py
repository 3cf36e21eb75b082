"""The files that follow from the config model and the checks' declarations. `make generate` writes them."""
