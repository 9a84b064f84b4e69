"""One transformer per preprocessing method: each is fitted once, stored, and applied row by row."""
