"""What a site and the service both need in order to listen: tokens, TLS and limits."""
