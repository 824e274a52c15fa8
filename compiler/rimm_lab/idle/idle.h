// What the parts of rimm-idle share.

#ifndef RIMM_IDLE_H
#define RIMM_IDLE_H

#include <linux/btf.h>

// Gives a system call's result, or ends the program with its error.
int must(long result, const char *what);

// The kernel's own description of its types.
unsigned btf_id(unsigned kind, const char *name);
const struct btf_type *btf_type(unsigned id);
unsigned btf_member(unsigned id, const char *name, unsigned *offset); // gives its position

void hold_bpf(void);
void hold_suspect_bpf(void);
void hold_confinement(void);
void hold_server(void);

#endif
