"""What is refused as too large. Each limit is stated in docs/file-rules.md."""

ROW_BYTES = 16 * 2**20
COLUMNS = 1_000_000
WHOLE_FILE_BYTES = 256 * 2**20  # A JSON array and a saved matrix are held in memory.
WORKBOOK_BYTES = 256 * 2**20  # Unpacked.
JOINED_MODELS = 500
JSON_DEPTH = 100
LABELS = 1_000_000
LABEL_CHARACTERS = 10_000
PRINTED_CHARACTERS = 1_000_000  # Python takes about 100 bytes to parse each.
GROUPS = 100_000
TITLE_LINES = 100
