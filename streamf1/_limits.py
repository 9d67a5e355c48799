"""The stated limits. Each is far above real use; input past one is refused at once."""

MAX_CLASSES = 100_000_000
MAX_MATRIX_SIDE = 2**15
MAX_DICE_CLASSES = 2**16
MAX_THRESHOLDS = 1_000_000
MAX_THRESHOLD_LABELS = 1_000_000
MAX_CURVE_POINTS = 250_000_000
MAX_WINDOW_BATCHES = 1_000_000
MAX_TAGS = 1_000_000

# What a Deferred holds. At either, it counts on the host and starts afresh, so no input is refused.
MAX_DEFERRED_UPDATES = 1024
MAX_DEFERRED_BYTES = 2**26

# Sums over as many rows as int64 can count stay finite, so totals need no check of their own.
MAX_WEIGHT = 1e250
