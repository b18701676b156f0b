"""Real workers on real databases under real faults, judged by a ledger outside the engine."""
