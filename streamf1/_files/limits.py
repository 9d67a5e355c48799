"""What is refused as too large. Each limit is stated in docs/files.md."""

ROW_BYTES = 16 * 2**20
COLUMNS = 1_000_000
JSON_ARRAY_BYTES = 256 * 2**20
JSON_DEPTH = 100
LABELS = 1_000_000
LABEL_CHARACTERS = 10_000
GROUPS = 100_000
TITLE_LINES = 100
