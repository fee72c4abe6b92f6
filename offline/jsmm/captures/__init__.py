"""Joint fits to captures and recaptures, by the diffusion model. See docs/diffusion.md.

`settings` needs no extra. The other modules are imported by the job alone.
"""
