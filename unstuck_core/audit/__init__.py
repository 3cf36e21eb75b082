"""What the checks are built from: their declaration, the snapshot that they read, and the findings that they return."""
