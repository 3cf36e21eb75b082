"""Running a Job again with other immutable fields."""
