"""Runs a test's own `socketserver` in a thread."""

import threading


def serve(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    return server
