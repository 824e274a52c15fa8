"""Turns a report or an alert into cases: findings that are spelt out, for people and for tools."""
