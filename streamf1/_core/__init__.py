"""What every accumulator is made of: a frozen kind, and a store that holds its counts."""
