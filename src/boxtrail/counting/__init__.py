"""Tracks in; crossings, visits and totals out."""
