"""The benchmark of recording proxies. `__main__.py` gives its method."""
