"""What operating systems have, and what their package managers call it."""
