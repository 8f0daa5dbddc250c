"""One module or package for each API, with its `DIALECT`. Nothing else needs to name it."""
