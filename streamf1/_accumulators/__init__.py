"""The public classes: thin joins of inputs, kernels, state and scores."""
