"""Static analysis: what can be known about workflows and steps before they run."""
