"""Turns a simulated process into findings. One module for each family; each rule's text is in pages/."""
