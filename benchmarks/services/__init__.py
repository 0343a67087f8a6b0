"""Whether the line that a scan prints makes a service start in a bare Debian root."""
