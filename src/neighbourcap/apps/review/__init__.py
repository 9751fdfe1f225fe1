"""The review page. `session.py` is what a person can do, `web.py` its routes, and `static/` the page itself."""
