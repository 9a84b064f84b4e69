"""Planning before any job starts: source files, their split into jobs, and directory ownership."""
