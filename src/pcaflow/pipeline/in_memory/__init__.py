"""The steps in sequence, for data in memory: `inference`, then `fitting`, then `scoring`."""
