"""Our speed beside that of other tools, on the same pixels."""
