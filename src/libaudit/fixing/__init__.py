"""`libaudit fix`: searches for the changes that remove findings, makes them, and takes them back."""
