"""Validates, upgrades, calls and infers the shapes of declared ops. It names none."""
