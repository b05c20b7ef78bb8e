"""Thin adapters to other engines. Each module needs the extra of its own name."""
