"""One label a row: the confusion matrix of one model, and the joint counts of two."""
