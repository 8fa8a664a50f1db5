"""Results and what follows from them, with no torch and no database."""
