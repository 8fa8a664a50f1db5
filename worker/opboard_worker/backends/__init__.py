"""Engines and devices. `base.Engine` is the interface that a new backend implements."""
