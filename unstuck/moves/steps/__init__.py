"""The steps of a move. They know the holder and the copier only through `interfaces`."""
