# Windows grows a stack one guard page at a time, so a function with a frame of over a page calls this first, with the
# frame's size in rax, to touch each page in turn. It would otherwise come from the C runtime.
    .text
    .globl ___chkstk_ms
___chkstk_ms:
    push %rax
    push %rcx
    lea 24(%rsp), %rcx
    jmp 2f
1:  sub $4096, %rcx
    sub $4096, %rax
    testb %al, (%rcx)
2:  cmp $4096, %rax
    ja 1b
    sub %rax, %rcx
    testb %al, (%rcx)
    pop %rcx
    pop %rax
    ret
