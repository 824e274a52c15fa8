"""All that knows an operating system or a hypervisor, in one package for each."""
