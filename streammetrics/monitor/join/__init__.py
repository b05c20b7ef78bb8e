"""Pairing predictions with labels that come later."""
