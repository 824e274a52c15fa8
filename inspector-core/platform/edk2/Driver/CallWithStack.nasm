;; @file
;  Unlike BaseLib's SwitchStack(), this returns, so a shadow stack needs no change.
;
;  SPDX-License-Identifier: BSD-2-Clause-Patent
;;

    DEFAULT REL
    SECTION .text

; VOID EFIAPI CallWithStack(VOID *Argument, EFI_AP_PROCEDURE Procedure, VOID *Top)
global ASM_PFX(CallWithStack)
ASM_PFX(CallWithStack):
    push    rbp
    mov     rbp, rsp
    lea     rsp, [r8 - 32]      ; room in which the procedure may keep its arguments
    call    rdx
    mov     rsp, rbp
    pop     rbp
    ret
