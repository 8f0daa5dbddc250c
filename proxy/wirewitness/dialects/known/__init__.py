"""Each API has a module or package here, with its `DIALECT`. Nothing else needs to name it."""
