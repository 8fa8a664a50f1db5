"""The API, the store and access. Each feature is a folder: `endpoints.py` declares calls, the rest does the work."""
