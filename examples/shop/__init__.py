"""A shop whose checkouts survive an unreliable payment provider and a killed worker."""
