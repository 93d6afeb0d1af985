"""Launchers. They differ in where samplers and trainers live, and in nothing that those do."""
