"""What a worker tells the outside: log fields, spans, metrics, its health, and alerts."""
