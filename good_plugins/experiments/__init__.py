"""Config generation, sweeps, reports, audits and plots."""
