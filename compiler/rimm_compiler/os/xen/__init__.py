"""What the compiler knows of Xen."""
