"""Finding the commit behind a regression, with `git bisect run`."""
