"""Builds what a lab node boots: its initramfs, its disk of modules, and the machine around them."""

from rimm_compiler.lab.machine import Machine, describe_machine, gold_flash

__all__ = ["Machine", "describe_machine", "gold_flash"]
