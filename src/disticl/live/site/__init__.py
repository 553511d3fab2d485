"""What runs beside a site's file. Everything that can leave a live site passes `routes.py`."""
