"""Databases as earlier releases left them. Every later release must open them and finish their runs."""
