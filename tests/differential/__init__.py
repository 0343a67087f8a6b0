"""Random environments, loaded by a real loader and by libaudit's model of it."""
