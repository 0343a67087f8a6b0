"""What PyInstaller has frozen: bytecode in place of source, and a bootloader in place of python."""
