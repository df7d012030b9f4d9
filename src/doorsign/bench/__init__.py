"""Measure what a model or a deployed agent does at real doors, with the guard and without.

A `plan` is played by the `runner` as an Inspect `task`, into a `store` that a `report` reads.
pytest and Inspect import this file in every run, so it holds nothing.
"""
