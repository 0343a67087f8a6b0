"""Gets packages through the ecosystems' own engines, into a scratch folder. None of their code runs."""
