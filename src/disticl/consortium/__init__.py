"""Sites that pool nothing and open no port: they add up masked sums through a shared folder."""
