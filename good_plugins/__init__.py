"""CIA, CIA-LRA, EERM-CIA and IDG for GOOD. Every interpreter imports this file at start-up: keep it empty."""

__version__ = "0.2.0"
