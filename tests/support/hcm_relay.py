"""Stands between a scan and a lab node's HCM, to see or alter each answer."""

import json
import socket
import threading
from contextlib import contextmanager

from lab_nodes import Node
from waiting import PATIENCE_S


@contextmanager
def relayed(node, folder, alter, swallowed=0):
    """A node whose answers pass through `alter(frame)`, as a hostile mailbox would have it.

    Its HCM counts `swallowed` SMIs more than reached the Inspector.
    """

    def carry(source, sink, rewrite):
        with source.makefile("rb") as lines:
            for line in lines:
                sink.sendall(rewrite(line))
        sink.shutdown(socket.SHUT_WR)

    def answer(line):
        message = json.loads(line)
        if isinstance(reply := message.get("ok"), dict) and "frame" in reply:
            reply["frame"] = alter(bytes.fromhex(reply["frame"])).hex()
            reply["smis_raised"] += swallowed
        return json.dumps(message).encode() + b"\n"

    def serve():
        with listener.accept()[0] as bem, socket.socket(socket.AF_UNIX) as hcm:
            hcm.connect(str(node.folder / "hcm.sock"))
            requests = threading.Thread(target=carry, args=(bem, hcm, bytes), daemon=True)
            requests.start()
            carry(hcm, bem, answer)
            requests.join()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "hcm.sock"))
        listener.listen()
        relay = threading.Thread(target=serve, daemon=True)
        relay.start()
        yield Node(folder, node.kernel)
        relay.join(PATIENCE_S)
    (folder / "hcm.sock").unlink()
