"""What the compiler knows of Linux."""
