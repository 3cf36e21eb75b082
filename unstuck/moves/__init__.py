"""Moving a set's data to new volumes, or its volumes to new claim names, one replica at a time."""
