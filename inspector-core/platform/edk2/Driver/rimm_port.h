/** @file
  The core's non-local exit, from BaseLib, which also unwinds a shadow stack.

  SPDX-License-Identifier: BSD-2-Clause-Patent
**/

#ifndef RIMM_PORT_H
#define RIMM_PORT_H

#include <Library/BaseLib.h>

typedef BASE_LIBRARY_JUMP_BUFFER rimm_jump;
#define rimm_set_jump(jump) SetJump(&(jump))
#define rimm_long_jump(jump) LongJump(&(jump), 1)

#endif
