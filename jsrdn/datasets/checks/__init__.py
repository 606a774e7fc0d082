"""Finding what would make a result wrong."""
