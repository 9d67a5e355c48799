"""From counts to numbers. Nothing here knows of kernels, files or the types of labels."""
