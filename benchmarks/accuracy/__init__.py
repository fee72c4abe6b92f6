"""How well each method recovers a known truth. These take minutes each, and run only when named."""
