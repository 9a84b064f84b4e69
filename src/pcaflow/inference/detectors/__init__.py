"""One detector per module. Each corrects a verified data problem, or returns a question about a suspected one."""
