// SPDX-License-Identifier: BSD-2-Clause-Patent
//
// The raw save-state maps. EDK2's ReadSaveState() gives 0 for some of these registers and reports
// success, which would make every Check of them look clean.

#include "rimm_inspector.h"

#define AMD_SVM_STATE 0x2D8
#define INTEL_ENABLE_EPT 0x2E0
#define EFER_SVME (1ULL << 12)

// Offsets are from SMBASE + 0xFC00. A width of 0 means that the register is not saved.
typedef struct {
  uint16_t offset;
  uint16_t width;
  uint16_t high_half; // of a base that is saved in two parts
} place;

// The AMD64 map, which QEMU and KVM use whatever CPU they show.
static const place amd[RIMM_REGISTER_COUNT] = {
    [RIMM_CR0] = {0x358, 8, 0},       [RIMM_CR3] = {0x350, 8, 0},
    [RIMM_CR4] = {0x348, 8, 0},       [RIMM_EFER] = {0x2D0, 8, 0},
    [RIMM_IDTR_BASE] = {0x288, 8, 0}, [RIMM_IDTR_LIMIT] = {0x284, 2, 0},
    [RIMM_GDTR_BASE] = {0x268, 8, 0}, [RIMM_GDTR_LIMIT] = {0x264, 2, 0},
    [RIMM_LDTR_BASE] = {0x278, 8, 0}, [RIMM_LDTR_SELECTOR] = {0x270, 2, 0},
    [RIMM_DR6] = {0x368, 8, 0},       [RIMM_DR7] = {0x360, 8, 0},
    [RIMM_RIP] = {0x378, 8, 0},       [RIMM_RSP] = {0x3D8, 8, 0},
    [RIMM_RFLAGS] = {0x370, 8, 0},    [RIMM_CS] = {0x210, 2, 0},
};

// The Intel 64 map, which does not document the limits of the descriptor tables.
static const place intel[RIMM_REGISTER_COUNT] = {
    [RIMM_CR0] = {0x3F8, 8, 0},           [RIMM_CR3] = {0x3F0, 8, 0},
    [RIMM_CR4] = {0x240, 4, 0},           [RIMM_EFER] = {0x3E0, 8, 0},
    [RIMM_IDTR_BASE] = {0x294, 4, 0x1D8}, [RIMM_GDTR_BASE] = {0x28C, 4, 0x1D0},
    [RIMM_LDTR_BASE] = {0x29C, 4, 0x1D4}, [RIMM_LDTR_SELECTOR] = {0x3C0, 2, 0},
    [RIMM_DR6] = {0x3D0, 8, 0},           [RIMM_DR7] = {0x3C8, 8, 0},
    [RIMM_RIP] = {0x3D8, 8, 0},           [RIMM_RSP] = {0x37C, 8, 0},
    [RIMM_RFLAGS] = {0x3E8, 8, 0},        [RIMM_CS] = {0x3AC, 2, 0},
};

bool rimm_saved_register(rimm_save_state_layout layout, const uint8_t *state, rimm_register_id id,
                         uint64_t *value) {
  place at = layout == RIMM_SAVE_STATE_INTEL ? intel[id] : amd[id];
  *value = rimm_load(state + at.offset, at.width);
  if (at.high_half) {
    *value |= rimm_load(state + at.high_half, 4) << 32;
  }
  return at.width != 0;
}

// Intel tells only of a guest that runs under EPT. In AMD's word, the low three bits are not all 0
// for any guest, and a guest's EFER always has SVME.
bool rimm_saved_in_guest(rimm_save_state_layout layout, const uint8_t *state) {
  if (layout == RIMM_SAVE_STATE_INTEL) {
    return state[INTEL_ENABLE_EPT] & 1;
  }
  return (state[AMD_SVM_STATE] & 7) && (rimm_load(state + amd[RIMM_EFER].offset, 8) & EFER_SVME);
}
