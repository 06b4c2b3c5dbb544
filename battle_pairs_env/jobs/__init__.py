"""Experiments that record what produced them: provenance, frozen code and a job runner."""
