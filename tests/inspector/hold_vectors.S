// SPDX-License-Identifier: Apache-2.0
//
// For the lab's guest: fills all sixteen YMM registers, and runs until one of them changes.
// It prints a mark after every 65,536 rounds of comparisons.

        .globl _start
_start:
        .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
        vmovdqu pattern + \n(%rip), %ymm\n
        .endr
again:
        .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
        vmovdqu %ymm\n, -32(%rsp)
        lea     -32(%rsp), %rsi
        lea     pattern + \n(%rip), %rdi
        mov     $4, %ecx
        repe cmpsq
        jne     changed
        .endr
        inc     %bx
        jnz     again
        mov     $1, %eax // write
        mov     $1, %edi
        lea     pattern(%rip), %rsi
        mov     $1, %edx
        syscall
        jmp     again
changed:
        mov     $60, %eax // exit
        mov     $1, %edi
        syscall
pattern:
        .ascii  "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKL"
