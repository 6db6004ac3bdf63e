"""Dialogue state tracking from a few labelled dialogues."""
