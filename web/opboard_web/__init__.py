"""The dashboard. Only `routes` and `app` import the server; the other modules and the templates take plain data."""
