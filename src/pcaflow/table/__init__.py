"""The in-memory table: columns, parsed values, row filters and shard access."""
