"""Present results: the page, its figures, the leaderboard and the regression gate."""
