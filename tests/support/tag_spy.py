"""A hosted Inspector that writes down each keyed tag that it gives, so that tests can seek them."""

import struct

import mock_node
from rimm_compiler.plugins import load_catalog
from rimm_firmware.hosted import build_program, hosted_sources

_SPY = b"""
#include <stdio.h>
#include <stdlib.h>

#include "crypto.h"

void spied_tag(const rimm_tagger *tagger, uint32_t worker, uint64_t address,
               const rimm_bytes *parts, size_t count, rimm_bytes next, uint8_t *tag) {
  static FILE *notes;
  notes = notes ? notes : fopen(getenv("SPIED_TAGS"), "ab");
  rimm_tag(tagger, worker, address, parts, count, next, tag);
  fwrite(&address, sizeof address, 1, notes);
  fwrite(tag, WIRE_TAG_SIZE, 1, notes);
  fflush(notes);
}
"""


class TagSpy:
    """Mock nodes that are made after it use that Inspector. Each must have one worker."""

    def __init__(self, monkeypatch, file):
        catalog = load_catalog()
        files = hosted_sources(catalog) | {"Hosted/spy.c": _SPY}
        files["Core/tag.c"] = b"#define rimm_tag spied_tag\n" + files["Core/tag.c"]
        program = build_program("rimm-spied", catalog, files, "gcc", ("-O2",))
        monkeypatch.setattr(mock_node, "hosted_program", lambda: program)
        monkeypatch.setenv("SPIED_TAGS", str(file))
        self.file = file
        file.touch()

    def given(self):
        """The address and the tag of each run, in the order in which they were given."""
        notes = self.file.read_bytes()
        return list(struct.iter_unpack("<Q16s", notes[: len(notes) - len(notes) % 24]))
