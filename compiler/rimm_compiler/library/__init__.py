"""The functions, tampers and measurements that the language has for every system."""
