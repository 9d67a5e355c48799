"""What the commands answer, as Python calls: the report of one model, and the leaderboard of several."""
