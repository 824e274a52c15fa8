"""Builds what a lab node boots: its initramfs, its disk of modules, and the machine itself."""
