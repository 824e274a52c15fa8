"""Joins `rimm hcm attach` to a lab guest's spare serial port, by a wire that can replay a quote."""

import os
import select
import socket
import threading
import tty

END, ESCAPE, QUOTED = b"\xc0", 0xDB, b"\x83"


class Wire:
    """A terminal device that leads to QEMU's socket. With `replay`, each quote is the first one."""

    def __init__(self, qemu_socket):
        self.replay, self._first, self._open = False, None, True
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        self.port = os.ttyname(self._far)
        self._guest = socket.socket(socket.AF_UNIX)
        self._guest.connect(str(qemu_socket))
        self._thread = threading.Thread(target=self._carry)
        self._thread.start()

    def close(self):
        self._open = False
        self._thread.join()
        self._guest.close()
        os.close(self._near)
        os.close(self._far)

    def _carry(self):
        pending = b""
        while self._open:
            ready = select.select([self._near, self._guest], [], [], 0.1)[0]
            if self._near in ready:
                self._guest.sendall(os.read(self._near, 65536))
            if self._guest in ready:
                *messages, pending = (pending + self._guest.recv(65536)).split(END)
                for message in messages:
                    os.write(self._near, self._meddle(message) + END)

    def _meddle(self, message):
        if not message.startswith(QUOTED):
            return message
        head = 1
        for _ in range(4):  # the request's id
            head += 1 + (message[head] == ESCAPE)
        self._first = self._first or message[head:]
        return message[:head] + self._first if self.replay else message
