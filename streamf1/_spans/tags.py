"""The tags of entities as integers, and what can become of an entity."""

# A tag is coded as 4 * type + marks, or else as one of the negative values.
BEGINS, ENDS = 1, 2
OUTSIDE, IGNORED, INVALID = -1, -2, -3

# Where a scheme wants a mark: nowhere, only between two entities of one type that touch, or on every entity.
NEVER, IF_TOUCHING, ALWAYS = range(3)

# The events after TP, FP and FN. An ill-formed entity that is mended has one of each sort.
ILL_FORMED_TRUE, ILL_FORMED_PRED = 3, 4
