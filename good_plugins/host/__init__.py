"""The only package that imports GOOD. Every interpreter imports this file at start-up: keep it empty."""
