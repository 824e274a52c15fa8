// SPDX-License-Identifier: BSD-2-Clause-Patent

#ifndef RIMM_PORT_H
#define RIMM_PORT_H

#include <setjmp.h>

typedef jmp_buf rimm_jump;
#define rimm_set_jump(jump) _setjmp(jump)
#define rimm_long_jump(jump) _longjmp(jump, 1)

#endif
