"""Driving envs."""
