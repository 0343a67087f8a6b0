"""Applications that are shipped as one thing: PyInstaller's two forms, pex, shiv and zipapp."""
