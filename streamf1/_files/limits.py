"""What is refused as too large. Each limit is stated in docs/file-rules.md."""

ROW_BYTES = 16 * 2**20
COLUMNS = 1_000_000
WORKBOOK_BYTES = 256 * 2**20  # Unpacked.
JOINED_MODELS = 500
WHOLE_FILE_BYTES = 256 * 2**20  # A JSON array is held in memory, and so are JSON Lines until a named key appears.
MATRIX_BYTES = 64 * 2**20  # With these three, a matrix saved as text is scored in 1 GB.
MATRIX_CLASSES = 5_000
MATRIX_CELLS = 10_000_000  # Those above 0.
JSON_DEPTH = 100
LABELS = 1_000_000
LABEL_CHARACTERS = 10_000
PRINTED_CHARACTERS = 1_000_000  # Python takes about 100 bytes to parse each.
GROUPS = 100_000
TITLE_LINES = 100
