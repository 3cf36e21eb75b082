"""What the checks are built from: the snapshot that they read, and the findings that they give."""
