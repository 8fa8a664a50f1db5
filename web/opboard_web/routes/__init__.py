"""One module a page: it reads from the server, and hands plain data to a template."""
