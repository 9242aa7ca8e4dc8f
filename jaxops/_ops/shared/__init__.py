"""Helpers that several families of ops use. No op is declared here."""
